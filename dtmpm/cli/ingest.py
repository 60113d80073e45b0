"""Read CSV, Parquet, Excel and other tables into a store, and print how each column was understood."""

import argparse

from dtmpm.cli.arguments import (
    add_cluster_options,
    add_json_option,
    add_output_options,
    add_table_options,
    table_options,
)
from dtmpm.cli.printing import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a file, a folder, a URL, a quoted glob, or - for standard input",
    )
    add_output_options(parser, "STORE", "the store to write: a path or a URL")
    parser.add_argument("--append", action="store_true", help="add the rows to the store, all or none")
    parser.add_argument(
        "--update",
        action="store_true",
        help="with --append: replace the rows that have the same ids, and keep their labels",
    )
    add_json_option(parser)
    add_table_options(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.data.ingest.job import ingest, work_of_parsing
    from dtmpm.engine.cluster import connect
    from dtmpm.outputs import placing

    size = work_of_parsing(args.sources)
    with placing(args.out), connect(args.workers, args.scheduler, size=size, preload=[ingest.__module__]):
        summary = ingest(
            args.sources,
            args.out,
            table_options(args),
            append=args.append,
            overwrite=args.overwrite,
            update=args.update,
        )
    print_result(args, summary.as_dict(), str(summary))
