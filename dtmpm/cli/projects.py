"""Open the run or the project that a command is given, and what the commands do only for a project."""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

from dtmpm.cli.arguments import descriptions, table_options
from dtmpm.cli.printing import describe_run, note, print_result, print_warnings
from dtmpm.data.inputs import chosen_options
from dtmpm.data.labels.agreement import agreement_warnings
from dtmpm.data.labels.votes import annotator_name
from dtmpm.errors import InputError
from dtmpm.labeling.disputes import write_disputes
from dtmpm.labeling.mistakes import doubt_marks
from dtmpm.labeling.plain_run import PlainRun
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.answers import COMMAND, offer_disputes, record_sheets
from dtmpm.labeling.project.folder import Workspace, is_project
from dtmpm.labeling.project.guidance import describe_classes, guidance
from dtmpm.labeling.project.hints import add_hints
from dtmpm.labeling.project.status import describe, status
from dtmpm.labeling.project.subject import ProjectSubject
from dtmpm.labeling.sheets import require_sheet, write_sheet
from dtmpm.labeling.subject import Subject
from dtmpm.learners.methods import DEFAULT_METHOD
from dtmpm.runs.fit import FitOptions
from dtmpm.runs.run import open_run


def subject_at(url: str, args: argparse.Namespace) -> Subject:
    annotator = annotator_name(getattr(args, "annotator", None))
    return project_at([url], args) or PlainRun(open_run(url), args.workers, args.scheduler, annotator)


def project_at(urls: list[str], args: argparse.Namespace) -> ProjectSubject | None:
    if len(urls) != 1 or not is_project(urls[0]):
        return None
    space = ProjectSubject(urls[0], args.workers, args.scheduler)
    space.author = COMMAND.signed(getattr(args, "annotator", None))
    if getattr(args, "out", None):
        space.require_apart(args.out)
    if notice := space.source_notice():
        print_warnings(
            {"warnings": [f"{notice.problem} `dtmpm label --project {urls[0]} --refresh` reads it again."]}
        )
    return space


def require_no_annotator(args: argparse.Namespace) -> None:
    if args.annotator:
        raise InputError(
            "--annotator signs the answers that a project takes in. Here, name people in a column "
            "'annotator' of the labels file, or give --labels a folder with a file for each."
        )


def fit_project(space: ProjectSubject, args: argparse.Namespace, settings: dict[str, Any]) -> None:
    """With --out, fit a run of its own from the project's labels, and leave the project as it is."""
    _require_no_table_options(space, args)
    if args.like:
        raise InputError(f"{space.folder} is a project, which keeps its own labels. Leave --like out.")
    if args.out:
        method, table = (
            args.method or DEFAULT_METHOD,
            space.reopening_options | chosen_options(table_options(args)),
        )
        options = FitOptions(
            method, {"random_state": space.seed, **settings}, args.positive, args.labels, table
        )
        if method == DEFAULT_METHOD and not args.positive:
            options = replace(options, **guidance(space))
        options = replace(options, descriptions=descriptions(args) or options.descriptions, hints=args.hints)
        run = signoff.fit_entries(
            space, space.log.current(), args.out, options, overwrite=args.overwrite, resume=args.resume
        )
    elif settings or args.positive or args.method not in (None, DEFAULT_METHOD):
        raise InputError(
            "A project fits by the automatic method, at its defaults. Add --out RUN to fit a separate run "
            "from its labels with these options."
        )
    else:
        describe_classes(space, descriptions(args), space.author)
        record_sheets(space, args.labels, space.author, args.charset)
        take_hints(space, args)
        run = signoff.fit_all(space)
    summary, lines = run.summary, [describe_run(run.summary)]
    if not args.out:
        from dtmpm.labeling.project.advisor import Advisor
        from dtmpm.labeling.project.goal import goal_with
        from dtmpm.labeling.project.planner import Planner

        summary = summary | {"warnings": summary["warnings"] + agreement_warnings(summary.get("agreement"))}
        with space.cluster():
            step = Planner(space, Advisor(space), goal_with(space)).step(draws=False)
        summary, lines = summary | {"plan": step.to_json()}, [*lines, f"To finish the table: {step.advice}"]
    print_result(args, summary, "\n".join(lines))
    print_warnings(summary)


def take_hints(space: Workspace, args: argparse.Namespace) -> None:
    if args.hints:
        count, doubts = add_hints(space, args.hints, args.charset)
        note(f"{count:,} rows have a hint.")
        print_warnings({"warnings": doubts})


def suggest_for_project(space: ProjectSubject, args: argparse.Namespace) -> int:
    """Write a sheet, and return the number of its rows."""
    from dtmpm.labeling.project.advisor import Advisor

    _require_no_table_options(space, args)
    require_sheet(args.out, args.overwrite, [*space.sources, *args.labels])
    record_sheets(space, args.labels, space.author, args.charset)
    if args.disputed:
        return write_disputes(args.out, space.dataset, offer_disputes(space, args.n), args.n)
    advisor = Advisor(space)
    if args.mistakes:
        refit = advisor.refit()
        doubts = refit.doubts()[: args.n] if refit else []
        rows = [doubt.row_number for doubt in doubts]
        marks = doubt_marks(doubts, refit.classes if refit else ())
    else:
        if args.novel:
            origins = advisor.novel(args.n)
        elif args.find is not None:
            origins = advisor.find(args.find, args.n)
        else:
            origins = advisor.suggest(args.n, seed=args.seed or None)
        if not origins:
            raise InputError("There is nothing to suggest: every row of the sample has an answer.")
        space.rows.offer(origins)
        rows, marks = list(origins), {"origin": list(origins.values())}
    write_sheet(args.out, space.dataset, np.array(rows, np.int64), marks)
    return len(rows)


def _require_no_table_options(space: Workspace, args: argparse.Namespace) -> None:
    if chosen_options(table_options(args)).keys() - {"charset"}:
        raise InputError(
            f"{space.folder} is a project, which has read its rows. To read them with other options, give "
            "those to `dtmpm label` with --refresh."
        )


def describe_project(space: Workspace, args: argparse.Namespace) -> None:
    found: dict[str, Any] = status(space)
    lines = [f"{name:<10}{text}" for name, text in describe({**found, "notice": None})]
    if args.verify:
        found["verified_chunks"] = signoff.verify(space)
        lines.append(f"Verified the log and {found['verified_chunks']:,} chunks: none is missing or damaged.")
    print_result(args, found, "\n".join(lines))
