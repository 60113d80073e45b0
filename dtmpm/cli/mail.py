"""Label a mail archive as spam or ham from a few marked messages, and keep it labelled as it grows."""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from dtmpm.cli.arguments import add_cluster_options, add_json_option, add_overwrite_option, whole_number
from dtmpm.cli.printing import note, print_result, write_out
from dtmpm.errors import InputError

if TYPE_CHECKING:
    from dtmpm.mail.state import State

_CLASSES = {"--ham": 0, "--spam": 1, "--forget": -1}
_LISTED_PROBLEMS = 20
_COST_OF_A_MAIL_BYTE = 4  # In bytes of features, the unit in which a cluster is judged worth starting.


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
    label.epilog = "PATH is a file or folder, MBOX:OFFSET, a known Message-ID, or - for standard input."
    for option in _CLASSES:
        purpose = "remove their labels" if option == "--forget" else f"these are {option[2:]}"
        label.add_argument(
            option, action=_Request, dest="requests", default=[], nargs="+", metavar="PATH", help=purpose
        )
    add_cluster_options(label)

    _add_sync_arguments(add("sync", _sync, "read new mail and relabel the archive"))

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
    sync.add_argument(
        "archives", nargs="+", metavar="ARCHIVE", help="an mbox, Maildir, folder or message file"
    )
    kept = sync.add_argument_group("settings", "These are remembered until they are given again.")
    kept.add_argument("--spam-cutoff", type=float, metavar="P", help="spam from this probability up (0.95)")
    kept.add_argument("--ham-cutoff", type=float, metavar="P", help="ham below this probability (0.2)")
    for name in ("spam", "ham"):
        purpose = f"a message moved here against its verdict is {name}"
        kept.add_argument(f"--watch-{name}", action="append", default=[], metavar="FOLDER", help=purpose)
    kept.add_argument("--no-watch", action="store_true", help="stop watching folders")
    add_cluster_options(sync)


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _label(args: argparse.Namespace) -> None:
    if not args.requests:
        raise InputError("Give --spam, --ham or --forget. See `dtmpm mail label --help`.")
    from dtmpm.mail.label import label

    summary = label(args.state, args.requests, cluster=partial(_cluster, args))
    advice = " The next sync learns from them." if summary.changed else ""
    _print(
        args, asdict(summary), f"Labels changed: {summary.changed:,}. Now {_counts(summary.labels)}.{advice}"
    )


def _sync(args: argparse.Namespace) -> None:
    from dtmpm.mail.sync import sync

    watched = {**dict.fromkeys(args.watch_ham, 0), **dict.fromkeys(args.watch_spam, 1)}
    if (watched and args.no_watch) or set(args.watch_ham) & set(args.watch_spam):
        raise InputError("--watch-spam, --watch-ham and --no-watch contradict each other. Leave one out.")
    cutoffs = {"ham": args.ham_cutoff, "spam": args.spam_cutoff}
    summary = sync(
        args.state,
        args.archives,
        cutoffs={name: value for name, value in cutoffs.items() if value is not None},
        watched=watched if watched or args.no_watch else None,
        cluster=partial(_cluster, args),
    )
    news = {name: getattr(summary, name) for name in ("new", "deleted", "changed", "corrections")}
    text = f"Generation {summary.generation}: {_counts(news) if summary.relabeled else 'nothing new'}.\n"
    text += f"{summary.messages:,} messages: {_counts(summary.verdicts)}. Labels: {_counts(summary.labels)}."
    if not all(summary.labels.values()):
        text += "\nVerdicts need labels of both kinds: see `dtmpm mail suggest` and `dtmpm mail label`."
    _print(args, asdict(summary), text)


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
    from dtmpm.engine.cluster import connect, require_visible
    from dtmpm.files import absolute

    with connect(args.workers, args.scheduler, size=_COST_OF_A_MAIL_BYTE * mail_bytes):
        require_visible(*map(absolute, [args.state, *getattr(args, "archives", ())]))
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
