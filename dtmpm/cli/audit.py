"""Draw a random sample of a run's rows as a CSV file, without the model's guesses.

Fill in its label column from the top, and give it to `dtmpm certify`.
"""

import argparse

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_output_options, whole_number
from dtmpm.cli.printing import print_result, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN|PROJECT")
    add_output_options(parser, "FILE.csv", "the sheet to fill in")
    parser.add_argument("-n", type=whole_number(1), default=400, help="how many rows (default: 400)")
    parser.add_argument(
        "--max-error", type=share, default=0.05, metavar="X", help="of the accepted rows (default: 0.05)"
    )
    parser.add_argument("--confidence", type=share, default=0.95, metavar="X", help="default: 0.95")
    parser.add_argument("--seed", type=whole_number(0), metavar="N", help="default: a new one every time")
    add_json_option(parser)
    add_cluster_options(parser)


def share(text: str) -> float:
    """
    >>> share("0.05"), share("2.5%")
    (0.05, 0.025)
    """
    return round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import audit_project, project_at
    from dtmpm.labeling.audit_job import write_audit
    from dtmpm.runs.run import open_run

    names = ("max_error", "confidence", "seed", "overwrite", "workers", "scheduler")
    if space := project_at([args.run_url], args):
        audit, n_rows = audit_project(space, args)
    else:
        audit = write_audit(
            open_run(args.run_url), args.out, args.n, **{name: getattr(args, name) for name in names}
        )
        n_rows = len(audit.row_numbers)
    summary = {
        "rows": n_rows,
        "out": args.out,
        "audit": audit.plan.code,
        "seed": audit.plan.seed,
        "max_error": audit.plan.max_error,
        "confidence": audit.plan.confidence,
        "expected_share": audit.expected_share,
        "warnings": audit.advice,
    }
    print_warnings(summary)
    lines = [
        f"Wrote {summary['rows']:,} rows to {args.out}. Label them from the top, and leave none out.",
        f"Going by the model's probabilities, about {audit.expected_share:.0%} of the run will be accepted.",
        f"Then: dtmpm certify {args.run_url} {args.out} --out certificate.json",
    ]
    print_result(args, summary, "\n".join(lines))
