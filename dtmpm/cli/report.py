"""Describe a run in one HTML page that needs no other file and no network."""

import argparse

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_overwrite_option, place
from dtmpm.cli.printing import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN|PROJECT")
    parser.add_argument(
        "--out", metavar="FILE.html", help="a path or a URL (default: RUN.html, beside the run)"
    )
    parser.add_argument(
        "--certificate",
        type=place,
        metavar="FILE",
        help="default: the run's latest, beside it or in this folder",
    )
    add_overwrite_option(parser)
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import subject_at
    from dtmpm.files import absolute
    from dtmpm.labeling.certificate import find_certificate, read_certificate
    from dtmpm.report.page import write_report

    finished, certificate = subject_at(args.run_url, args).results()
    out = args.out or f"{absolute(args.run_url)}.html"
    found = args.certificate or (None if certificate else find_certificate(finished))
    certificate = read_certificate(found, finished) if found else certificate
    write_report(
        finished, out, certificate, overwrite=args.overwrite, workers=args.workers, scheduler=args.scheduler
    )
    if found:
        print_result(args, {"out": out, "certificate": found}, f"Wrote {out}, with the certificate {found}.")
    else:
        print_result(args, {"out": out}, f"Wrote {out}.")
