"""Draw a random sample of a run's rows as a CSV file, without the model's guesses.

Fill in its label column from the top, and give it to `dtmpm certify`.
"""

import argparse
from typing import TYPE_CHECKING

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_output_options, whole_number
from dtmpm.cli.printing import print_result, print_warnings

if TYPE_CHECKING:
    from dtmpm.trust.risk import Terms


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN|PROJECT")
    add_output_options(parser, "FILE.csv", "the sheet to fill in")
    parser.add_argument("-n", type=whole_number(1), default=400, help="how many rows (default: 400)")
    add_terms(parser, "accepted")
    add_json_option(parser)
    add_cluster_options(parser)


def add_terms(parser: argparse.ArgumentParser, scope: str) -> None:
    parser.add_argument("--max-error", type=share, default=0.05, metavar="X", help="default: 0.05")
    parser.add_argument("--confidence", type=share, default=0.95, metavar="X", help="default: 0.95")
    parser.add_argument(
        "--scope",
        choices=["accepted", "table"],
        default=scope,
        help=f"limit the error of the accepted rows, or of all after review (default: {scope})",
    )
    for flag in ("--min-precision", "--min-recall"):
        parser.add_argument(
            flag, type=class_share, action="append", default=[], metavar="CLASS=X", help="may be repeated"
        )
    parser.add_argument("--seed", type=whole_number(0), metavar="N", help="default: a new one every time")


def chosen_terms(args: argparse.Namespace) -> "Terms":
    from dtmpm.trust.risk import Terms

    return Terms(args.max_error, args.confidence, args.scope, dict(args.min_precision), dict(args.min_recall))


def class_share(text: str) -> tuple[str, float]:
    name, least = text.rsplit("=", 1)
    return name, share(least)


def share(text: str) -> float:
    """
    >>> share("0.05"), share("2.5%")
    (0.05, 0.025)
    """
    return round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import subject_at
    from dtmpm.labeling.subject import write_audit

    subject, terms = subject_at(args.run_url, args), chosen_terms(args)
    audit, n_rows = write_audit(subject, args.out, args.n, terms, args.seed, overwrite=args.overwrite)
    summary = {
        "rows": n_rows,
        "out": args.out,
        "audit": audit.code,
        "seed": audit.seed,
        **vars(terms),
        "expected_share": audit.draw.expected_share,
        "warnings": audit.draw.advice,
    }
    print_warnings(summary)
    lines = [
        f"Wrote {summary['rows']:,} rows to {args.out}. Label them from the top, and leave none out.",
        f"Going by the model's probabilities, about {audit.draw.expected_share:.0%} will be accepted.",
        f"Then: dtmpm certify {args.run_url} {args.out} --out certificate.json",
    ]
    print_result(args, summary, "\n".join(lines))
