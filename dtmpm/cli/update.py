"""Take new rows and answers into a project, and write the few rows that wait for a person.

The exit status is 3 if the guarantee does not stand. All is saved and written even then.
"""

import argparse
from collections.abc import Mapping
from typing import Any

from dtmpm.cli.arguments import (
    add_annotator_option,
    add_cluster_options,
    add_json_option,
    add_output_options,
    add_table_options,
    place,
    table_options,
)
from dtmpm.cli.printing import print_result, print_warnings

_FALLEN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT")
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="tables of new or changed rows")
    parser.add_argument(
        "--labels", action="append", type=place, default=[], metavar="SHEET", help="a filled sheet"
    )
    add_output_options(
        parser, "SHEET.csv", "the rows that wait; it replaces the last such sheet", required=False
    )
    parser.add_argument(
        "--fail-on-drift", action="store_true", help="exit with 3 also if a column has changed harmfully"
    )
    add_json_option(parser)
    add_table_options(parser, learning=False)
    add_annotator_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from dtmpm import files
    from dtmpm.data.inputs import Input
    from dtmpm.labeling.nightly.update import update
    from dtmpm.labeling.project.answers import COMMAND
    from dtmpm.labeling.project.folder import Workspace
    from dtmpm.labeling.sheets import is_sheet, require_sheet, write_sheet
    from dtmpm.outputs import placing

    space, data = Workspace(args.project, args.workers, args.scheduler), args.inputs and Input.of(args.inputs)
    # One file may go round and round, and is not there on the first night.
    own = files.absolute(args.out) if args.out else None
    sheets = [sheet for sheet in args.labels if files.absolute(sheet) != own or files.exists(sheet)]
    if args.out:
        space.require_apart(args.out)
        require_sheet(args.out, args.overwrite or is_sheet(args.out), [*space.sources, *args.inputs])
    with placing(args.out or space.folder):
        status, rows = update(
            space, data or None, sheets, COMMAND.signed(args.annotator), table_options(args)
        )
        if args.out:
            write_sheet(
                args.out, space.dataset, np.array(list(rows), np.int64), {"origin": list(rows.values())}
            )
    print_result(args, status, _described(status, args.out))
    print_warnings({"warnings": [*status["drift"], *status["problems"]]})
    return _FALLEN * (not status["stands"] or bool(args.fail_on_drift and status["drift"]))


def _described(status: Mapping[str, Any], out: str | None) -> str:
    lines = [
        f"{status['new_rows']:,} new rows. Of all {status['rows']:,}, {status['accepted']:,} are accepted, "
        f"{status['answered']:,} answered and {status['review']:,} for review."
        + " The model was fitted again."
        * status["refitted"],
        *(f"New class: {each['name']}, now on {each['rows']:,} rows." for each in status["new_classes"]),
        *status["statement"][:2],
        *filter(None, [status["advice"]]),
    ]
    where = f" in {out}" if out else ". Add --out SHEET.csv to get them"
    return "\n".join(
        [*lines, f"{status['pending']:,} rows wait for a person{where}."] if status["pending"] else lines
    )
