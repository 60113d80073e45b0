"""Generate rows of two classes, keep 20 labels, label the rest, certify them, and check against the truth."""

import argparse
from contextlib import nullcontext

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_overwrite_option, whole_number
from dtmpm.cli.label import add_page_options, try_page
from dtmpm.cli.printing import describe_run, print_result, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rows", type=whole_number(100), metavar="N", help="default: 1,000,000, or 20,000 with --page"
    )
    parser.add_argument("--page", action="store_true", help="label generated messages yourself, on the page")
    add_page_options(parser)
    parser.add_argument(
        "--out", metavar="DIR", help="keep the store, the run, labels.csv and the certificate here"
    )
    add_overwrite_option(parser)
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from tempfile import TemporaryDirectory

    from dtmpm.labeling.demo import demo

    with nullcontext(args.out) if args.out else TemporaryDirectory(prefix="dtmpm-demo-") as folder:
        if args.page:
            return try_page(folder, args.rows or 20_000, args)
        summary = demo(
            args.rows or 1_000_000,
            folder,
            overwrite=args.overwrite,
            workers=args.workers,
            scheduler=args.scheduler,
        )
    print_warnings(summary)
    certificate, accepted = summary["certificate"], summary["accepted_error"]
    lines = [
        describe_run(summary),
        *([f"The store, the run, labels.csv and certificate.json are in {args.out}."] if args.out else []),
        "",
        f"The truth then stood in for a person, and answered an audit of {certificate['audited']} rows:",
        *certificate["statement"][:2],
        *([] if accepted is None else [f"In truth, {accepted:.2%} of the accepted rows are wrong."]),
        "",
        f"`finish` plans all that by itself. It asked about {summary['finish']['answers']:,} rows:",
        summary["finish"]["statement"],
        "",
        f"The classes overlap, so no rule can expect to get fewer than {summary['least_error']:.2%} wrong.",
        f"Error against the truth: {summary['error']:.2%} of the unlabelled rows",
    ]
    print_result(args, summary, "\n".join(lines))
