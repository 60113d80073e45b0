"""Label a mail archive as spam or ham from a few marked messages, and keep it labelled as it grows."""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_overwrite_option, whole_number
from dtmpm.cli.printing import note, print_result, write_out
from dtmpm.errors import InputError, JobError

if TYPE_CHECKING:
    from dtmpm.mail.apply.job import ApplyOptions, ApplySummary
    from dtmpm.mail.imap.account import Credentials
    from dtmpm.mail.receipt import SyncSummary
    from dtmpm.mail.settings import SyncSettings
    from dtmpm.mail.state import State

_CLASSES = {"--ham": 0, "--spam": 1, "--forget": -1}
_ACTIONS = {"move": "Move to {folder}", "mark": "Set $Junk", "unmark": "Clear $Junk"}
_REASONS = {"spam": "spam", "topic": "filed by topic", "ham": "no longer spam", "undo": "taken back"}
_PLAN = {"dry_run": False, "by": "move", "topic_cutoff": 0.9, "max_share": 0.2, "yes": False}
_LISTED_PROBLEMS = 20


class _Request(argparse.Action):
    """Keeps labels of all kinds in one list, since their order matters."""

    def __call__(self, parser: Any, namespace: Any, paths: Any, option: str | None = None) -> None:
        namespace.requests = [*namespace.requests, *((path, _CLASSES[str(option)]) for path in paths)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, action: Callable[[argparse.Namespace], None], purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        command.add_argument("--state", required=True, metavar="DIR", help="the folder that keeps the state")
        add_json_option(command)
        command.set_defaults(action=action)
        return command

    label = add("label", _label, "mark messages or whole folders; the next sync learns from them")
    label.epilog = (
        "PATH is a file or folder, MBOX:OFFSET, an IMAP URL, a known Message-ID, or - for standard input."
    )
    for option in _CLASSES:
        purpose = "remove their labels" if option == "--forget" else f"these are {option[2:]}"
        label.add_argument(
            option, action=_Request, dest="requests", default=[], nargs="+", metavar="PATH", help=purpose
        )
    label.add_argument(
        "--from",
        dest="sheets",
        default=[],
        action="extend",
        nargs="+",
        metavar="SHEET",
        help="a filled-in sheet",
    )
    add_cluster_options(label)

    _add_sync_arguments(add("sync", _sync, "read new mail and relabel the archive"))

    _add_apply_arguments(add("apply", _apply, "move or tag the spam in the inbox, and file by topic"))

    export = add("export", _export, "write the verdicts")
    export.add_argument(
        "--out", required=True, metavar="FILE", help="the file to write, or - for standard output"
    )
    export.add_argument(
        "--since", type=whole_number(0), default=0, metavar="GENERATION", help="only the changes after this"
    )
    export.add_argument("--format", choices=["csv", "notmuch"], default="csv", help="default: csv")
    add_overwrite_option(export)

    suggest = add("suggest", _suggest, "list the messages most worth labelling, as CSV")
    suggest.add_argument("-n", type=whole_number(1), default=20, help="how many (default: 20)")
    suggest.add_argument("--out", default="-", metavar="FILE", help="default: standard output")
    add_overwrite_option(suggest)

    add("classify", _classify, "print spam, ham or unsure for the message on standard input")


def _add_sync_arguments(sync: argparse.ArgumentParser) -> None:
    purpose = "an mbox, Maildir, folder or message file, or imaps://USER@HOST[:PORT]/"
    sync.add_argument("archives", nargs="+", metavar="ARCHIVE", help=purpose)
    sync.add_argument("--relearn", action="store_true", help="learn again even if no label has changed")
    kept = sync.add_argument_group("settings", "These are remembered until they are given again.")
    purpose = "spam from this probability up (auto: as far as the labels support it)"
    kept.add_argument("--spam-cutoff", type=_cutoff, metavar="P", help=purpose)
    kept.add_argument("--ham-cutoff", type=float, metavar="P", help="ham below this probability (0.2)")
    for name, role in (("spam", "a Junk folder"), ("ham", "an inbox")):
        purpose = f"this is {role}, whatever its name"
        kept.add_argument(f"--watch-{name}", action="append", default=[], metavar="FOLDER", help=purpose)
    purpose = "give a folder a role: inbox, topic, archive, junk, trash, sent or drafts"
    kept.add_argument(
        "--role", action="append", default=[], nargs=2, metavar=("ROLE", "FOLDER"), help=purpose
    )
    switch = argparse.BooleanOptionalAction
    kept.add_argument(
        "--watch", action=switch, help="learn from moves, keywords, sent and answered mail (on)"
    )
    kept.add_argument(
        "--topics", action=switch, help="learn your folders, and propose one for new mail (off)"
    )
    kept.add_argument("--ca-file", metavar="FILE", help="trust this authority for the IMAP server")
    applying = sync.add_argument_group("applying", "None of these is remembered.")
    applying.add_argument("--apply", action="store_true", help="then do what `dtmpm mail apply` does")
    _add_plan_arguments(applying)
    _add_login_arguments(sync)
    add_cluster_options(sync)


def _add_apply_arguments(apply: argparse.ArgumentParser) -> None:
    apply.add_argument(
        "--undo", action="store_true", help="take back the last run; repeat to go further back"
    )
    _add_plan_arguments(apply)
    _add_login_arguments(apply)


def _add_plan_arguments(apply: "argparse._ActionsContainer") -> None:
    apply.add_argument("--dry-run", action="store_true", help="list what would be done, and move nothing")
    purpose = "move spam to Junk (the default), or give it the keyword $Junk"
    apply.add_argument("--by", choices=["move", "keyword"], default=_PLAN["by"], help=purpose)
    purpose = "file by topic from this probability up (0.9)"
    apply.add_argument("--topic-cutoff", type=float, default=_PLAN["topic_cutoff"], metavar="P", help=purpose)
    purpose = "ask before touching more than this share of the inbox (0.2)"
    apply.add_argument("--max-share", type=float, default=_PLAN["max_share"], metavar="SHARE", help=purpose)
    apply.add_argument("--yes", action="store_true", help="go on without asking")


def _add_login_arguments(command: argparse.ArgumentParser) -> None:
    about = "Without these, DTMPM_IMAP_PASSWORD or DTMPM_IMAP_TOKEN is used. None of them is remembered."
    login = command.add_argument_group("IMAP login", about).add_mutually_exclusive_group()
    login.add_argument("--password-command", metavar="COMMAND", help="prints the password")
    login.add_argument("--token-command", metavar="COMMAND", help="prints an OAuth access token")


def _cutoff(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a probability or auto, not {text!r}") from None


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _label(args: argparse.Namespace) -> None:
    if not args.requests and not args.sheets:
        raise InputError("Give --spam, --ham, --forget or --from. See `dtmpm mail label --help`.")
    from dtmpm.mail.label import label
    from dtmpm.mail.sheets import requests_in

    requests = [*(request for sheet in args.sheets for request in requests_in(sheet)), *args.requests]
    summary = label(args.state, requests, cluster=partial(_cluster, args))
    advice = " The next sync learns from them." if summary.changed else ""
    _print(
        args, asdict(summary), f"Labels changed: {summary.changed:,}. Now {_counts(summary.labels)}.{advice}"
    )


def _synced(args: argparse.Namespace) -> "SyncSummary":
    from dtmpm.mail.receipt import unchanged

    settings = _settings(args)
    if not args.relearn and (summary := unchanged(args.state, args.archives, settings)):
        return summary
    from dtmpm.mail.sync import sync

    return sync(
        args.state,
        args.archives,
        settings,
        relearn=args.relearn,
        credentials=_credentials(args),
        cluster=partial(_cluster, args),
    )


def _sync(args: argparse.Namespace) -> None:
    options = _apply_options(args) if args.apply else None
    if options is None and (given := [name for name, usual in _PLAN.items() if getattr(args, name) != usual]):
        raise InputError(
            f"--{given[0].replace('_', '-')} is an option of --apply. Add that, or leave it out."
        )
    summary = _synced(args)
    news = {name: getattr(summary, name) for name in ("new", "deleted", "changed", "corrections")}
    lines = [
        f"Generation {summary.generation}: {_counts(news) if summary.relabeled else 'nothing new'}.",
        f"{summary.messages:,} messages: {_counts(summary.verdicts)}. Labels: {_counts(summary.labels)}.",
        *([f"Likeliest folders for the inbox: {_counts(summary.topics)}."] if summary.topics else []),
        *summary.advice,
    ]
    if options is None:
        _print(args, asdict(summary), "\n".join(lines))
        return
    try:
        applied = _applied(args, options)
    except (InputError, JobError):
        note("\n".join(lines))  # The sync stands.
        raise
    lines += _describe(applied, is_undo=False)
    _print(args, asdict(summary) | {"applied": asdict(applied)}, "\n".join(lines))


def _settings(args: argparse.Namespace) -> "SyncSettings":
    from dtmpm.mail.settings import SyncSettings

    watched = [("inbox", folder) for folder in args.watch_ham] + [
        ("junk", folder) for folder in args.watch_spam
    ]
    named = {*watched, *map(tuple, args.role)}
    roles = {folder: role for role, folder in sorted(named)}
    if (watched and args.watch is False) or len(roles) < len(named):
        raise InputError(
            "--watch-spam, --watch-ham, --role and --no-watch contradict each other. Leave one out."
        )
    cutoffs = {"ham": args.ham_cutoff, "spam": args.spam_cutoff}
    return SyncSettings(
        {name: None if value == "auto" else value for name, value in cutoffs.items() if value is not None},
        roles or None,
        True if watched else args.watch,
        args.topics,
        args.ca_file,
    )


def _credentials(args: argparse.Namespace) -> "Credentials":
    from dtmpm.mail.imap.account import Credentials

    return Credentials(args.password_command, args.token_command)


def _apply(args: argparse.Namespace) -> None:
    from dtmpm.mail.apply.job import undo

    if args.undo:
        summary = undo(args.state, _credentials(args), dry_run=args.dry_run)
    else:
        summary = _applied(args, _apply_options(args))
    _print(args, asdict(summary), "\n".join(_describe(summary, is_undo=args.undo)))


def _apply_options(args: argparse.Namespace) -> "ApplyOptions":
    from dtmpm.mail.apply.job import ApplyOptions

    return ApplyOptions(args.by == "keyword", args.topic_cutoff, args.max_share, args.dry_run)


def _applied(args: argparse.Namespace, options: "ApplyOptions") -> "ApplySummary":
    from dtmpm.mail.apply.job import apply

    return apply(args.state, options, _credentials(args), lambda question: args.yes or _ask(question))


def _describe(summary: "ApplySummary", *, is_undo: bool) -> list[str]:
    lines = [
        f"{_ACTIONS[one['action']].format(**one)}\t{one['subject']}\t{one['source']}"
        for one in (summary.actions if summary.dry_run else ())
    ]
    if summary.counts:
        counts = _counts({_REASONS[why]: count for why, count in summary.counts.items()})
        lines.append(
            f"{'Would act' if summary.dry_run else 'Acted'} on {len(summary.actions):,} messages: {counts}."
        )
    else:
        lines.append("Nothing to undo." if is_undo else "Nothing to do.")
    if summary.left:
        lines.append(f"Left alone, since you have moved or changed them: {summary.left:,}.")
    if summary.unusual and summary.dry_run:
        lines.append(
            f"That is an unusual share of the {summary.inbox:,} in the inbox, so `apply` will ask first."
        )
    if summary.counts and not (summary.dry_run or is_undo):
        lines.append("`dtmpm mail apply --undo` takes this back.")
    return lines


def _ask(question: str) -> bool:
    """Nobody is there to answer a scheduled run, which is a no."""
    if sys.stdin is None or not sys.stdin.isatty():
        return False
    note(f"{question} Go on? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _export(args: argparse.Namespace) -> None:
    from dtmpm.mail.export import changes

    _write(args, lambda state: changes(state, args.since, args.format))


def _suggest(args: argparse.Namespace) -> None:
    from dtmpm.mail.export import suggestions

    _write(args, lambda state: suggestions(state, args.n), is_sheet=True)


def _classify(args: argparse.Namespace) -> None:
    from dtmpm.mail.classify import classify
    from dtmpm.mail.mbox import read_one

    verdict, probability = classify(args.state, read_one(sys.stdin.buffer))
    _print(args, {"verdict": verdict, "spam_probability": probability}, verdict)


def _write(
    args: argparse.Namespace, render: Callable[["State"], tuple[bytes, int]], is_sheet: bool = False
) -> None:
    from dtmpm.files import replacing
    from dtmpm.mail.state import open_state, reading
    from dtmpm.outputs import require_free

    if args.out == "-" and args.json:
        raise InputError("--json needs --out FILE, since both would go to standard output.")
    if args.out != "-":
        require_free(args.out, args.overwrite, open_state(args.state).inputs(), is_sheet=is_sheet)
    generation, (content, count) = reading(
        args.state, lambda state: (state.manifest.generation, render(state))
    )
    if args.out == "-":
        write_out(content)
        return
    with replacing(args.out, durable=True) as file:
        file.write(content)
    text = f"Wrote {count:,} messages, as of generation {generation}, to {args.out}."
    _print(args, {"generation": generation, "messages": count}, text)


@contextmanager
def _cluster(args: argparse.Namespace, mail_bytes: int) -> Iterator[None]:
    from dtmpm.engine.cluster import connect, prefer_processes, require_visible
    from dtmpm.files import absolute
    from dtmpm.mail.folders import is_remote

    with connect(args.workers, args.scheduler, size=mail_bytes):
        prefer_processes()
        require_visible(*map(absolute, [args.state, *filterfalse(is_remote, getattr(args, "archives", ()))]))
        yield


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _print(args: argparse.Namespace, summary: dict[str, Any], text: str) -> None:
    problems = list(summary.get("problems", {}).items())
    for source, reason in () if args.json else problems[:_LISTED_PROBLEMS]:
        note(f"{source}: {reason}")
    if problems:
        more = " --json lists them all." if len(problems) > _LISTED_PROBLEMS else ""
        text += f"\nUnreadable, in whole or in part: {len(problems):,}.{more}"
    print_result(args, summary, text)
