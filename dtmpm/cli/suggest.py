"""Write the rows most worth labelling to a CSV file. Fill in its label column and give it to fit --labels.

For a run, these are varied rows that it is unsure of. For a store or a table, they are typical rows.
"""

import argparse

from dtmpm.cli.arguments import (
    add_cluster_options,
    add_json_option,
    add_output_options,
    add_table_options,
    table_options,
    whole_number,
)
from dtmpm.cli.printing import print_written
from dtmpm.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="RUN|INPUT", help="a run, a store, tables or a zarr group"
    )
    parser.add_argument("-n", type=whole_number(1), default=20, help="how many rows (default: 20)")
    add_output_options(parser, "FILE.csv", "the sheet to fill in")
    parser.add_argument(
        "--labels",
        action="append",
        default=[],
        metavar="FILE",
        help="for an INPUT: a sheet already filled in",
    )
    parser.add_argument("--seed", type=whole_number(0), default=0, metavar="N", help="default: 0")
    add_json_option(parser)
    add_table_options(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.data.inputs import Input, chosen_options
    from dtmpm.labeling.suggest_job import suggest_for_input, suggest_for_run
    from dtmpm.runs.run import is_run, open_run

    table, first = table_options(args), args.inputs[0]
    options = {name: getattr(args, name) for name in ("seed", "overwrite", "workers", "scheduler")}
    if len(args.inputs) > 1 or not is_run(first):
        n_rows = suggest_for_input(Input.of(args.inputs), args.out, args.n, table, args.labels, **options)
    elif args.labels or chosen_options(table):
        raise InputError(
            f"{first} is a run, whose rows and labels are settled. Give --labels and the options for tables "
            "to `dtmpm fit`, then ask the new run for suggestions."
        )
    else:
        n_rows = suggest_for_run(open_run(first), args.out, args.n, **options)
    print_written(args, n_rows)
