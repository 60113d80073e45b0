"""Write id,label,score,probability for each row of a run, in the order of its input."""

import argparse

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_output_options, place
from dtmpm.cli.printing import print_written


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN|PROJECT")
    add_output_options(parser, "FILE", "a .csv or .parquet file: a path or a URL")
    parser.add_argument("--since", metavar="RUN", help="only rows that are new or relabelled since this run")
    parser.add_argument(
        "--certificate",
        type=place,
        metavar="FILE",
        help="add each row's status: given, audited, accepted or review",
    )
    parser.add_argument(
        "--with",
        dest="extras",
        action="append",
        default=[],
        choices=["source", "probabilities", "columns"],
        help="add whether a label was given or predicted, each class's probability, or the input's columns",
    )
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import subject_at
    from dtmpm.labeling.results import amendments_of
    from dtmpm.runs.export import export

    subject = subject_at(args.run_url, args)
    finished, certificate = subject.results()
    if args.certificate:
        from dtmpm.labeling.certificate import read_certificate
        from dtmpm.outputs import require_apart

        require_apart(args.out, [args.certificate])
        certificate = read_certificate(args.certificate, finished)
    n_rows = export(
        finished,
        amendments_of(finished, subject.ledger, certificate),
        args.out,
        since=subject_at(args.since, args).newest_run() if args.since else None,
        extras=args.extras,
        overwrite=args.overwrite,
        workers=args.workers,
        scheduler=args.scheduler,
    )
    print_written(args, n_rows)
