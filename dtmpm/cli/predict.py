"""Write id,label,score,probability for each row of INPUT, using the model of a run."""

import argparse

from dtmpm.cli.arguments import (
    add_cluster_options,
    add_json_option,
    add_output_options,
    add_table_options,
    place,
    table_options,
)
from dtmpm.cli.printing import print_warnings, print_written


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN|PROJECT")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a store, tables, or a zarr group with X")
    add_output_options(parser, "FILE", "a .csv or .parquet file: a path or a URL")
    parser.add_argument(
        "--save-run", type=place, metavar="RUN", help="also keep the result as a run, which can be audited"
    )
    parser.add_argument(
        "--fail-on-drift",
        action="store_true",
        help="if a column has changed enough to make labels wrong, write nothing and exit with status 3",
    )
    add_json_option(parser)
    add_table_options(parser, learning=False)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import subject_at
    from dtmpm.data.inputs import Input
    from dtmpm.runs.predict import predict

    n_rows, drifts = predict(
        subject_at(args.run_url, args).results()[0],
        Input.of(args.inputs),
        args.out,
        table_options(args),
        save_run=args.save_run,
        fail_on_drift=args.fail_on_drift,
        overwrite=args.overwrite,
        workers=args.workers,
        scheduler=args.scheduler,
    )
    print_written(args, n_rows, **({"drift": [drift._asdict() for drift in drifts]} if drifts else {}))
    print_warnings({"warnings": [drift.message for drift in drifts if drift.is_harmful]})
