"""Label every row of INPUT from its labelled rows, and save the model and the labels as a run."""

import argparse
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dtmpm.cli.arguments import (
    Once,
    add_annotator_option,
    add_cluster_options,
    add_describe_option,
    add_hints_option,
    add_json_option,
    add_output_options,
    add_table_options,
    descriptions,
    table_options,
    whole_number,
)
from dtmpm.cli.printing import describe_run, print_result, print_warnings
from dtmpm.errors import InputError
from dtmpm.learners.methods import DEFAULT_METHOD, FLAGS, METHODS

_WORDS = {"true": True, "false": False, "null": None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a store, tables, a zarr group of X and y, or a project"
    )
    add_output_options(
        parser, "RUN", "the run to write: a path or a URL. A project keeps its own", required=False
    )
    parser.add_argument(
        "--labels", action="append", default=[], metavar="FILE", help="a table of id,label; later files win"
    )
    add_describe_option(parser)
    add_hints_option(parser)
    parser.add_argument(
        "--positive",
        action=Once,
        metavar="CLASS",
        help="the positive class; of many, it stands against the rest",
    )
    parser.add_argument(
        "--like", metavar="RUN", help="take the other options, and the certificate, from an earlier run"
    )
    parser.add_argument("--resume", action="store_true", help="go on with a fit that was stopped")
    add_json_option(parser)
    group = parser.add_argument_group("method", "An option that the method would ignore is refused.")
    group.add_argument("--method", choices=list(METHODS), help=f"default: {DEFAULT_METHOD}")
    for setting, kind, metavar, purpose in (
        ("reg", parse_value, "X|auto", "the strength of the regulariser"),
        ("class_ratio", parse_value, "X|labels|auto", "the share of the positive class"),
        (
            "goal",
            str,
            "accuracy|balanced",
            "make the fewest mistakes, or serve rare classes as well as others",
        ),
        ("kernel", str, "linear|rbf|poly", "the kernel"),
        ("gamma", float, "X", "the kernel's inverse squared width"),
        ("manifold", float, "X", "the weight of smoothness along the nearest-neighbour graph"),
        ("n_components", whole_number(1), "N", "the number of kernel landmarks or SVD components"),
        ("random_state", whole_number(0), "N", "the seed of every random choice (default: 0)"),
    ):
        group.add_argument(FLAGS[setting], dest=setting, type=kind, metavar=metavar, help=purpose)
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other parameter of the estimator",
    )
    add_table_options(parser)
    add_annotator_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    settings = chosen_settings(args)

    from dtmpm.cli.projects import fit_project, project_at, require_no_annotator
    from dtmpm.data.inputs import Input, chosen_options
    from dtmpm.labeling.succession import inherit_plain
    from dtmpm.runs.fit import FitOptions, fit
    from dtmpm.runs.progress import last_run
    from dtmpm.runs.run import open_run

    space = project_at(args.inputs, args)
    if not space or args.out:
        require_no_annotator(args)
    if space:
        return fit_project(space, args, settings)
    if not args.out:
        raise InputError("the following arguments are required: --out. See `dtmpm fit --help`.")
    data = Input.of(args.inputs)
    earlier = open_run(args.like) if args.like else None
    method = args.method or (earlier.summary["method"] if earlier else DEFAULT_METHOD)
    options = FitOptions(method, settings, args.positive, args.labels, chosen_options(table_options(args)))
    options = replace(options, descriptions=descriptions(args), hints=args.hints)
    neighbour = last_run(args.out, data.urls)
    summary = fit(
        data,
        args.out,
        options.like(earlier, data) if earlier else options,
        like=earlier,
        since=earlier or neighbour,
        inherit=partial(inherit_plain, earlier, neighbour),
        overwrite=args.overwrite,
        resume=args.resume,
        workers=args.workers,
        scheduler=args.scheduler,
    ).summary
    print_result(args, summary, describe_run(summary))
    print_warnings(summary)


def chosen_settings(args: argparse.Namespace) -> dict[str, Any]:
    settings = {name: getattr(args, name) for name in FLAGS if getattr(args, name) is not None}
    for assignment in args.set:
        name, equals, text = assignment.partition("=")
        if not (name and equals):
            raise InputError(f"--set {assignment}: write it as NAME=VALUE, such as --set max_iter=50.")
        if name == "unlabeled":
            raise InputError(f"--set {assignment}: use --unlabeled {text} instead.")
        if name in settings:
            raise InputError(f"--set {assignment}: {name} is given twice. Keep one.")
        settings[name] = parse_value(text)
    return settings


def parse_value(text: str) -> Any:
    """Read a number, true, false, null, a list of them with commas, or else a word.

    >>> [parse_value(text) for text in ("10", "1e-3", "False", "0.1,1", "auto")]
    [10, 0.001, False, [0.1, 1], 'auto']
    """
    if "," in text:
        return [parse_value(item.strip()) for item in text.strip("[]()").split(",")]
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return _WORDS.get(text.lower(), text)
