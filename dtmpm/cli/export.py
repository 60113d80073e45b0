"""Write id,label,score,probability for each row of a run, in the order of its input."""

import argparse

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_output_options
from dtmpm.cli.printing import print_written


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN")
    add_output_options(parser, "FILE", "a .csv or .parquet file: a path or a URL")
    parser.add_argument("--since", metavar="RUN", help="only rows that are new or relabelled since this run")
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.runs.export import export
    from dtmpm.runs.run import open_run

    n_rows = export(
        open_run(args.run_url),
        args.out,
        since=open_run(args.since) if args.since else None,
        overwrite=args.overwrite,
        workers=args.workers,
        scheduler=args.scheduler,
    )
    print_written(args, n_rows)
