"""Ask a program for labels until the whole table is within a limit on the error.

The program gets rows as JSON Lines on standard input, and writes an id,label line for each.
A goal that was set on the page replaces the defaults of the terms.
"""

import argparse

from dtmpm.cli.arguments import add_cluster_options, add_json_option, whole_number
from dtmpm.cli.audit import add_terms
from dtmpm.cli.certify import describe_certificate
from dtmpm.cli.printing import note, print_result, print_warnings
from dtmpm.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT")
    parser.add_argument(
        "--ask", metavar="COMMAND", help="the program to ask; without it, only say what remains"
    )
    parser.add_argument("--budget", type=whole_number(1), metavar="N", help="ask about at most so many rows")
    parser.add_argument(
        "--timeout", type=whole_number(1), default=600, metavar="SECONDS", help="for 100 rows (default: 600)"
    )
    add_terms(parser, "table")
    parser.set_defaults(max_error=None, confidence=None, scope=None)
    add_json_option(parser)
    add_cluster_options(parser)


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import project_at
    from dtmpm.labeling.project.advisor import Advisor
    from dtmpm.labeling.project.finish import finish, program
    from dtmpm.labeling.project.goal import goal_with
    from dtmpm.labeling.project.planner import Planner

    if (space := project_at([args.project], args)) is None:
        raise InputError(
            f"{args.project} is not a project. `dtmpm label DATA --project {args.project}` makes one."
        )
    floors = {name: dict(getattr(args, name)) or None for name in ("min_precision", "min_recall")}
    terms = goal_with(space, max_error=args.max_error, confidence=args.confidence, scope=args.scope, **floors)
    advisor = Advisor(space)
    if args.ask is None:
        step = Planner(space, advisor, terms).step(draws=False)
        return print_result(args, step.to_json(), step.advice)
    oracle = program(args.ask, args.timeout)
    found = finish(
        space, advisor, oracle, terms, args.budget, args.seed, lambda step: note(step.advice)
    ).to_json()
    print_result(
        args, found, f"{describe_certificate(found)}\nThen: dtmpm export {args.project} --out labels.csv"
    )
    print_warnings(found)
