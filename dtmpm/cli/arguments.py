"""Options that several commands share."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from dtmpm.data.readers.options import DATE_ORDERS, TableOptions


def whole_number(minimum: int) -> Callable[[str], int]:
    """Return an argparse type that takes 1000000, 1_000_000 or 1,000,000."""

    def parse(text: str) -> int:
        digits = text.replace(",", "").replace("_", "")
        if not digits.isdecimal() or int(digits) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {minimum}")
        return int(digits)

    return parse


def place(text: str) -> str:
    """An unset shell variable must not come to mean the current folder."""
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return text


class Once(argparse.Action):
    """For an option whose second use would mean one more, where argparse would silently drop the first."""

    def __call__(self, parser: Any, args: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(args, self.dest) not in (None, value):
            parser.error(f"{flag} is given twice, and takes one value. Run the command once for each")
        setattr(args, self.dest, value)


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "cluster", "By default every local core is used, and a small input starts no cluster."
    ).add_mutually_exclusive_group()
    group.add_argument("--workers", type=whole_number(1), metavar="N", help="start N local workers")
    group.add_argument(
        "--scheduler",
        type=place,
        metavar="ADDRESS",
        help="use a running Dask cluster: its address or its scheduler file",
    )


def add_output_options(
    parser: argparse.ArgumentParser, metavar: str, purpose: str, *, required: bool = True
) -> None:
    parser.add_argument("--out", type=place, required=required, metavar=metavar, help=purpose)
    add_overwrite_option(parser)


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace a finished output")


def add_hints_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hints",
        action="append",
        default=[],
        metavar="FILE",
        help="another system's guesses, as id,label[,probability]; they never count as labels",
    )


def add_describe_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--describe",
        action=Once,
        metavar="FILE",
        help="a table of class,description; with --embed, it needs no labels",
    )


def descriptions(args: argparse.Namespace) -> dict[str, str]:
    from dtmpm.data.labels.descriptions import read_descriptions

    return read_descriptions(args.describe, args.charset) if args.describe else {}


def add_annotator_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--annotator",
        action=Once,
        metavar="NAME",
        help="who gives the answers; where people differ, they vote",
    )


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")


def add_table_options(parser: argparse.ArgumentParser, *, learning: bool = True) -> None:
    """Without `learning`, the columns' roles are already known and only the file's form can be given."""
    group = parser.add_argument_group("tables", "COL is a header name, or a number from 1 (-1 is the last).")
    group.add_argument(
        "--id", action=Once, metavar="COL", help="the column that names the rows (default: row numbers)"
    )
    if learning:
        group.add_argument(
            "--label", action=Once, metavar="COL", help="the column of labels; empty, ? and NA are unlabelled"
        )
        group.add_argument(
            "--unlabeled", action=Once, metavar="VALUE", help="another label that means unlabelled"
        )
        group.add_argument(
            "--group",
            action=Once,
            metavar="COL",
            help="a column, such as a patient, whose rows are held out together; it is no feature",
        )
        group.add_argument(
            "--spellings",
            choices=["merge", "keep"],
            help="whether labels that look alike, such as 0389 and 389, are one class or two",
        )
        for flag, purpose in (
            ("--drop", "leave a column out"),
            ("--categorical", "read a column as categories"),
            ("--text", "read a column as free text"),
            ("--embed", "read a column as text, and also embed it with a pretrained model"),
        ):
            group.add_argument(flag, metavar="COL", action="append", help=f"{purpose}; may be repeated")
        group.add_argument(
            "--embed-all", action="store_true", default=None, help="embed every row (the default)"
        )
        group.add_argument(
            "--embed-sparingly",
            action="store_true",
            default=None,
            help="beyond 20,000 rows, embed only those in doubt: faster, for about 1.2 points of accuracy",
        )
    group.add_argument(
        "--embedding-model",
        type=place,
        metavar="NAME|FOLDER",
        help="a Hugging Face name or a folder (default: Xenova/all-MiniLM-L6-v2, downloaded once)"
        if learning
        else "where the run's embedding model is now, if it has moved",
    )
    group.add_argument(
        "--missing", metavar="VALUE", action="append", help="another spelling of a missing value"
    )
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row is names"
    )
    group.add_argument(
        "--documents",
        action="store_true",
        default=None,
        help="read each text file as one row: file, folder, text",
    )
    group.add_argument("--delimiter", metavar="CHAR", help="the character between columns")
    group.add_argument("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark: . or ,")
    group.add_argument("--charset", metavar="NAME", help="the character set of text files (default: UTF-8)")
    group.add_argument(
        "--sheet", action=Once, metavar="NAME", help="a workbook's sheet, a database's table or a zip's file"
    )
    group.add_argument("--date-order", choices=DATE_ORDERS, help="how to read a date such as 01/02/2024")


def table_options(args: argparse.Namespace) -> TableOptions:
    values: dict[str, Any] = {field.name: getattr(args, field.name, None) for field in fields(TableOptions)}
    return TableOptions(**values)
