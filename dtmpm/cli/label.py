"""Label rows on a local page, audit the model's labels there, and download them with a certificate.

Give INPUT to start a project. Later, --project alone goes on with it.
"""

import argparse
import os
import shlex
from typing import TYPE_CHECKING

from dtmpm.cli.arguments import (
    add_annotator_option,
    add_cluster_options,
    add_describe_option,
    add_hints_option,
    add_table_options,
    descriptions,
    place,
    table_options,
    whole_number,
)
from dtmpm.cli.failures import explain
from dtmpm.cli.printing import note, say
from dtmpm.errors import InputError

if TYPE_CHECKING:
    from socket import socket

    from dtmpm.labeling.project.folder import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="tables, mail, a store, or a zarr group with X"
    )
    parser.add_argument(
        "--project", type=place, required=True, metavar="DIR", help="where everything is kept"
    )
    parser.add_argument("--classes", default="", metavar="A,B,...", help="more can be added on the page")
    parser.add_argument(
        "--labels", action="append", default=[], metavar="FILE", help="take in a table of id,label first"
    )
    add_describe_option(parser)
    add_hints_option(parser)
    parser.add_argument("--refresh", action="store_true", help="read changed data again, and keep the labels")
    parser.add_argument("--seed", type=whole_number(0), metavar="N", help="of a new project (default: 0)")
    add_page_options(parser)
    add_table_options(parser)
    add_annotator_option(parser)
    add_cluster_options(parser)


def add_page_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=whole_number(0), metavar="N", help="default: 8765, or any that is free"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def run(args: argparse.Namespace) -> None:
    from dtmpm.cli.projects import take_hints
    from dtmpm.data.inputs import Input
    from dtmpm.labeling.project.answers import COMMAND, record_sheets
    from dtmpm.labeling.project.guidance import describe_classes
    from dtmpm.labeling.project.refresh import open_project
    from dtmpm.web.server import listen

    described = descriptions(args)
    with listen(args.port) as listener:
        state = _mail_state(args)
        inputs, classes = [state] if state else args.inputs, args.classes or ("spam,ham" if state else "")
        space = open_project(
            args.project,
            Input.of(inputs) if inputs else None,
            table_options(args),
            classes=[name for name in classes.split(",") if name.strip()],
            **{name: getattr(args, name) for name in ("seed", "refresh", "workers", "scheduler")},
        )
        author = COMMAND.signed(args.annotator)
        describe_classes(space, described, author)
        if args.labels:
            note(
                f"Took in {record_sheets(space, args.labels, author, args.charset):,} new or changed labels."
            )
        take_hints(space, args)
        show_page(space, listener, args, author.annotator)
    who = f" --annotator {shlex.quote(author.annotator)}" if author.annotator else ""
    note(f"Stopped. Every label is saved. To go on: dtmpm label --project {args.project}{who}")


def _mail_state(args: argparse.Namespace) -> str | None:
    """If the project's data is a mail archive, read that into a state beside the project, and return it."""
    from dtmpm import files
    from dtmpm.data.inputs import MAIL, Input, chosen_options
    from dtmpm.labeling.project.folder import Workspace, is_project
    from dtmpm.mail.folders import holds, is_remote, looks_like_mail

    if not files.is_local(args.project) or chosen_options(table_options(args)):
        return None
    state, exists = f"{files.absolute(args.project)}-mail", is_project(args.project)
    is_on_state = exists and Workspace(args.project).about["urls"] == [state]
    if not (all(map(looks_like_mail, args.inputs)) if args.inputs else is_on_state and args.refresh):
        return None
    from dtmpm.mail.settings import checked_archives
    from dtmpm.mail.state import open_state
    from dtmpm.mail.sync import sync

    known = open_state(state).manifest.archives if Input.of([state]).kind == MAIL else []
    archives = checked_archives(args.inputs or known)
    if inside := [path for path in archives if not is_remote(path) and holds(path, args.project)]:
        raise InputError(f"{args.project} lies inside the mail in {inside[0]}. Choose another --project.")
    if args.refresh or not exists:
        summary = sync(state, archives)
        note(f"Read {summary.messages:,} messages into {state}, which `dtmpm mail` takes as --state.")
    elif not is_on_state or archives != known:
        raise InputError(f"{args.project} is a project on other data. Add --refresh to move it to this mail.")
    return state


def try_page(folder: str, n_rows: int, args: argparse.Namespace) -> None:
    """Serve a project on generated messages. One that an earlier try left in `folder` goes on."""
    from dtmpm.data.readers.options import TableOptions
    from dtmpm.labeling.demo_messages import CLASSES, messages
    from dtmpm.labeling.project.refresh import open_project
    from dtmpm.web.server import listen

    table = TableOptions(id="ticket", text=("message",))
    with listen(args.port) as listener:
        project = folder if args.out else f"{folder}/demo"
        cluster = {"workers": args.workers, "scheduler": args.scheduler}
        show_page(
            open_project(project, messages(n_rows)[0], table, classes=CLASSES, **cluster), listener, args
        )
    note(f"Stopped. To go on: dtmpm label --project {args.out}" if args.out else "Stopped. Nothing is kept.")


def show_page(space: "Workspace", listener: "socket", args: argparse.Namespace, annotator: str = "") -> None:
    """Serve until Ctrl-C."""
    import sys
    import threading
    from contextlib import suppress

    from dtmpm.engine.progress import show_progress
    from dtmpm.web.server import open_page

    with (
        suppress(KeyboardInterrupt),
        show_progress(False),
        open_page(space, listener, _in_words, annotator) as page,
    ):
        say(f"Label at {page.url}")
        sys.stdout.flush()
        note("Whoever has that link can see the rows. Press Ctrl-C to stop.")
        if not args.no_browser:
            threading.Thread(target=_open_browser, args=[page.ticket_url], daemon=True).start()
        page.server.run([listener])


def _in_words(error: BaseException) -> str:
    return explain(error)[1].removesuffix(" Add --traceback to see where it arose.")


def _open_browser(url: str) -> None:
    import sys
    import webbrowser

    # Without a display, a text browser would take over the terminal.
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        webbrowser.open(url)
