"""Write the rows most worth labelling to a CSV file. Fill in its label column and give it to fit --labels.

For a run, these are varied rows that it is unsure of. For a store or a table, they are typical rows.
"""

import argparse

from dtmpm.cli.arguments import (
    Once,
    add_annotator_option,
    add_cluster_options,
    add_json_option,
    add_output_options,
    add_table_options,
    table_options,
    whole_number,
)
from dtmpm.cli.printing import print_written, say
from dtmpm.errors import InputError

_CORRECTING = "Fill in the label where the given one is wrong, and give the sheet to `dtmpm fit --labels`."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="RUN|INPUT", help="a run, a project, a store, tables or a zarr group"
    )
    parser.add_argument("-n", type=whole_number(1), default=20, help="how many rows (default: 20)")
    add_output_options(parser, "FILE.csv", "the sheet to fill in")
    parser.add_argument(
        "--labels",
        action="append",
        default=[],
        metavar="FILE",
        help="for an INPUT or a project: a sheet already filled in",
    )
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument(
        "--review", action="store_true", help="for a RUN: rows that no certificate has accepted"
    )
    purpose.add_argument(
        "--novel", action="store_true", help="rows like nothing labelled, one for each cluster"
    )
    purpose.add_argument(
        "--disputed", action="store_true", help="for a RUN: rows on which annotators are tied"
    )
    purpose.add_argument("--mistakes", action="store_true", help="for a RUN: given labels that look wrong")
    purpose.add_argument(
        "--find", action=Once, metavar="CLASS", help="for a RUN: the rows most likely to be of this class"
    )
    parser.add_argument("--seed", type=whole_number(0), default=0, metavar="N", help="default: 0")
    add_json_option(parser)
    add_table_options(parser)
    add_annotator_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import project_at, require_no_annotator, subject_at, suggest_for_project
    from dtmpm.data.inputs import Input, chosen_options
    from dtmpm.labeling.subject import write_review
    from dtmpm.labeling.suggest_job import (
        suggest_class,
        suggest_disputed,
        suggest_for_input,
        suggest_for_run,
        suggest_mistakes,
    )
    from dtmpm.runs.run import is_run, open_run

    table, first = table_options(args), args.inputs[0]
    options = {name: getattr(args, name) for name in ("overwrite", "workers", "scheduler")}
    if args.review:
        subject = subject_at(first, args)
        n_rows = write_review(subject, args.out, args.n, args.labels, args.charset, overwrite=args.overwrite)
    elif space := project_at(args.inputs, args):
        n_rows = suggest_for_project(space, args)
    elif len(args.inputs) > 1 or not is_run(first):
        if args.mistakes or args.disputed or args.find is not None:
            flag = "--mistakes" if args.mistakes else "--disputed" if args.disputed else "--find"
            raise InputError(f"{flag} needs a run, and {first} is not one. Give the --out of a `dtmpm fit`.")
        require_no_annotator(args)
        data = Input.of(args.inputs)
        n_rows = suggest_for_input(
            data, args.out, args.n, table, args.labels, seed=args.seed, novel=args.novel, **options
        )
    elif args.labels or chosen_options(table):
        raise InputError(
            f"{first} is a run, whose rows and labels are settled. Give --labels and the options for tables "
            "to `dtmpm fit`, then ask the new run for suggestions."
        )
    elif args.disputed:
        n_rows = suggest_disputed(open_run(first), args.out, args.n, **options)
    elif args.mistakes:
        n_rows = suggest_mistakes(open_run(first), args.out, args.n, **options)
    elif args.find is not None:
        n_rows = suggest_class(open_run(first), args.out, args.n, args.find, **options)
    else:
        n_rows = suggest_for_run(
            open_run(first), args.out, args.n, seed=args.seed, novel=args.novel, **options
        )
    print_written(args, n_rows)
    if args.mistakes and not args.json:
        say(_CORRECTING if n_rows else "No given label looks wrong.")
