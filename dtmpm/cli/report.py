"""Describe a run in one HTML page that needs no other file and no network."""

import argparse

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_overwrite_option
from dtmpm.cli.printing import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN")
    parser.add_argument(
        "--out", metavar="FILE.html", help="a path or a URL (default: RUN.html, beside the run)"
    )
    add_overwrite_option(parser)
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.report.page import write_report
    from dtmpm.runs.run import open_run

    finished = open_run(args.run_url)
    out = args.out or f"{finished.url}.html"
    write_report(finished, out, overwrite=args.overwrite, workers=args.workers, scheduler=args.scheduler)
    print_result(args, {"out": out}, f"Wrote {out}.")
