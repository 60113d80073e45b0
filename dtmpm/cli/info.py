"""Describe a store, a run or a project."""

import argparse

from dtmpm.cli.arguments import add_cluster_options, add_json_option
from dtmpm.cli.printing import describe_data, describe_origin, describe_run, print_result

_ZARR_VERDICT = "all can be read, but an altered one shows only if the array has checksums"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="STORE|RUN|PROJECT")
    parser.add_argument("--verify", action="store_true", help="read every chunk and check it")
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import describe_project, project_at
    from dtmpm.runs.info import info

    if space := project_at([args.url], args):
        return describe_project(space, args)
    found = info(args.url, verify=args.verify, workers=args.workers, scheduler=args.scheduler)
    parts = (
        [describe_run(found), describe_origin(found)] if found["kind"] == "run" else [describe_data(found)]
    )
    if args.verify:
        verdict = _ZARR_VERDICT if found["kind"] == "zarr" else "none is missing or damaged"
        parts.append(f"Verified {found['verified_chunks']:,} chunks: {verdict}.")
    print_result(args, found, "\n".join(parts))
