"""Change a Maildir by renaming files, which moves or flags a message whole or not at all."""

import os
import socket
import string
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from dtmpm.errors import JobError
from dtmpm.files import replacing
from dtmpm.mail.folders import is_maildir
from dtmpm.mail.journal import MARK, MOVE, SYNC_UID, UNMARK, Action
from dtmpm.mail.marks import JUNK_FLAG, KEYWORDS_FILE, read_keywords, split_name

_LOCK_FILE = "dovecot-uidlist.lock"  # Dovecot guards its keywords with this.
_LOCK_SECONDS = 10
_STALE_LOCK_SECONDS = 120


def carry_out(actions: Sequence[Action]) -> list[Action]:
    """Return the actions that were done. A file that the user has renamed meanwhile is left alone."""
    done, changed = [], set()
    for action in actions:
        target = _new_path(action)
        with suppress(FileNotFoundError):
            os.rename(action.path, target)
            done.append(action)
            changed |= {os.path.dirname(action.path), os.path.dirname(target)}
    for folder in changed:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return done


def _new_path(action: Action) -> str:
    parent, name = os.path.split(action.path)
    base, letters = split_name(name)
    info = name[len(base) : len(name) - len(letters)]
    _create(action.target, like=action.folder)
    flags = {letter for letter in letters if letter.isupper()}
    named = read_keywords(action.folder)
    keywords = {named[letter] for letter in letters if letter in named}
    flags |= {letter for letter in letters if letter.islower() and letter not in named}
    if action.kind == MARK:
        keywords.add(JUNK_FLAG)
    elif action.kind == UNMARK:
        keywords = {keyword for keyword in keywords if keyword.lower() != JUNK_FLAG.lower()}
    letters = "".join(sorted(flags | {_letter(action.target, keyword) for keyword in sorted(keywords)}))
    if action.kind == MOVE:
        base = SYNC_UID.sub("", base)
    part = "cur" if letters else os.path.basename(parent)
    suffix = (info or ":2," * bool(letters)) + letters
    # Renaming would replace a file of the same name, and Dovecot takes the same base for the same message.
    while os.path.lexists(path := f"{action.target}/{part}/{base}{suffix}"):
        base = f"{time.time_ns()}.{base}"
    return path


def _create(maildir: str, like: str) -> None:
    owner = os.stat(like)
    if not is_maildir(maildir):
        _subscribe(maildir, owner)
    for path in (maildir, *(f"{maildir}/{part}" for part in ("tmp", "new", "cur"))):
        if not os.path.isdir(path):
            os.mkdir(path)
            _hand_over(path, owner, owner.st_mode)


def _subscribe(maildir: str, owner: os.stat_result) -> None:
    """Mail readers show only the folders on the list that Dovecot or Courier keeps."""
    top, name = os.path.split(maildir)
    levels, names = os.fsencode(name).lstrip(b".").split(b"."), os.listdir(top)
    if "subscriptions" in names or any(each.startswith("dovecot") for each in names):
        path = f"{top}/subscriptions"
        with _locked(f"{path}.lock"):
            lines = _lines(path)
            _enter(path, lines, (b"\t" if lines[:1] == [b"V\t2"] else b".").join(levels), owner)
    if "courierimapsubscribed" in names:
        path = f"{top}/courierimapsubscribed"
        _enter(path, _lines(path), b".".join([b"INBOX", *levels]), owner)


def _lines(path: str) -> list[bytes]:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read().splitlines()
    return []


def _enter(path: str, lines: list[bytes], line: bytes, owner: os.stat_result) -> None:
    if line not in lines:
        with replacing(path, durable=True) as file:
            file.write(b"\n".join([*lines, line, b""]))
        if not lines:
            _hand_over(path, owner, owner.st_mode & 0o666)


def _hand_over(path: str, owner: os.stat_result, mode: int) -> None:
    """What we make must be as usable to the mail server as the folder beside it."""
    os.chmod(path, mode & 0o7777)
    with suppress(PermissionError):
        os.chown(path, owner.st_uid, owner.st_gid)


def _letter(maildir: str, keyword: str) -> str:
    """Return the letter for a keyword in this folder, entering it in Dovecot's list if need be."""

    def found(named: dict[str, str]) -> str | None:
        return next((letter for letter, known in named.items() if known.lower() == keyword.lower()), None)

    if letter := found(read_keywords(maildir)):
        return letter
    with _locked(f"{maildir}/{_LOCK_FILE}"):
        named = read_keywords(maildir)
        letter = found(named) or next((free for free in string.ascii_lowercase if free not in named), None)
        if letter is None:
            raise JobError(f"{maildir} has no room for the keyword {keyword}: a Maildir holds 26.")
        lines = (
            f"{ord(each) - ord('a')} {word}\n" for each, word in sorted({letter: keyword, **named}.items())
        )
        path, owner = f"{maildir}/{KEYWORDS_FILE}", os.stat(maildir)
        earlier = os.stat(path).st_mtime if os.path.exists(path) else 0
        with replacing(path, durable=True) as file:
            file.write(os.fsencode("".join(lines)))
        _hand_over(path, owner, owner.st_mode & 0o666)
        os.utime(path, (moment := max(time.time(), earlier + 1), moment))  # Dovecot compares whole seconds.
    return letter


@contextmanager
def _locked(path: str) -> Iterator[None]:
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            with open(path, "x") as file:
                file.write(f"{os.getpid()}:{socket.gethostname()}")
            break
        except FileExistsError:
            with suppress(FileNotFoundError):
                if time.time() - os.stat(path).st_mtime > _STALE_LOCK_SECONDS or _is_orphan(path):
                    os.remove(path)
            if time.monotonic() > deadline:
                raise JobError(f"Another program holds {path}. Run this again later.") from None
            time.sleep(0.05)
    try:
        yield
    finally:
        os.remove(path)


def _is_orphan(lock: str) -> bool:
    import psutil

    with open(lock, errors="replace") as file:
        process, _, host = file.read().strip().partition(":")
    return host == socket.gethostname() and process.isdecimal() and not psutil.pid_exists(int(process))
