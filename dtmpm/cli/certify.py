"""Turn filled audit sheets into a certificate: the run's error, and the rows that can be accepted.

The answers are kept, and count together with those of the run's other audits.
"""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from dtmpm.cli.arguments import (
    add_annotator_option,
    add_cluster_options,
    add_json_option,
    add_output_options,
    place,
)
from dtmpm.cli.printing import print_result, print_warnings

_LISTED_CLASSES = 20
_NAME_WIDTH = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_url", metavar="RUN|PROJECT")
    parser.add_argument(
        "sheets", nargs="*", type=place, metavar="SHEET", help="a filled sheet of `dtmpm audit`"
    )
    add_output_options(parser, "FILE.json", "the certificate to write")
    parser.add_argument("--charset", metavar="NAME", help="of sheets that are not UTF-8")
    add_json_option(parser)
    add_annotator_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import subject_at
    from dtmpm.labeling.subject import certify_sheets

    subject = subject_at(args.run_url, args)
    summary = certify_sheets(
        subject, args.sheets, args.out, charset=args.charset, overwrite=args.overwrite
    ).to_json()
    print_result(args, summary, f"{describe_certificate(summary)}\nWrote {args.out}.")
    print_warnings(summary)


def describe_certificate(summary: Mapping[str, Any]) -> str:
    guarantee, error, assumptions = summary["statement"]
    table = ["", *_class_table(summary["classes"])] if summary["classes"] else []
    return "\n".join([guarantee, error, *table, "", assumptions, *summary["advice"]])


def _class_table(classes: Sequence[Mapping[str, Any]]) -> list[str]:
    rows = [["Class", "Precision", "Recall", "True share"]] + [
        [entry["name"][:_NAME_WIDTH], *(_figure(entry, name) for name in ("precision", "recall", "share"))]
        for entry in classes[:_LISTED_CLASSES]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + [f"and {len(classes) - _LISTED_CLASSES} more"] * (len(classes) > _LISTED_CLASSES)


def _figure(entry: Mapping[str, Any], name: str) -> str:
    low, high = entry[f"{name}_interval"]
    return "unknown" if entry[name] is None else f"{entry[name]:.1%} ({low:.1%} to {high:.1%})"
