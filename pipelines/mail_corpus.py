"""Mail with known answers, and the few helpers that the mail pipelines share.

docs/results-mail.md credits the corpora. They are real mail and real spam: never send it, and never
follow its links.
"""

import contextlib
import csv
import io
import json
import tarfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dtmpm.cli.main import main as dtmpm

_COMMON = "the and to of you for in is this that with on your we it please today new now"
_TOPICS = {
    "work": "meeting agenda budget review draft report quarter minutes deadline slides team office plan",
    "code": "patch commit compiler kernel bug release branch test crash library build merge debug",
    "home": "dinner weekend garden holiday photos birthday train visit recipe family walk school",
    "pills": "pharmacy pills discount cheap order weight miracle prescription shipping dose cure",
    "money": "million winner prize transfer bank claim loan mortgage lottery cash credit rich",
}
_TONE = {
    False: "thanks regards think maybe yesterday sorry",
    True: "free click offer guaranteed unsubscribe urgent",
}


class Mail(NamedTuple):
    raw: bytes
    is_spam: bool


def load_corpus(path: Path) -> list[Mail]:
    """Read a tar file of `ham/` and `spam/` folders, or find one in a data folder. The order is shuffled."""
    with tarfile.open(path / "mail" / "spamassassin.tar.xz" if path.is_dir() else path) as archive:
        named = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    corpus = [Mail(named[name], "spam" in Path(name).parent.name) for name in sorted(named)]
    return [corpus[row] for row in np.random.default_rng(0).permutation(len(corpus))]


def read_parquet(path: Path) -> tuple[list[bytes], list[str]]:
    """Return the messages and labels of a table with the columns `raw`, `label` and `order`."""
    rows = pd.read_parquet(path).sort_values("order")
    return rows["raw"].tolist(), rows["label"].tolist()


def spam_corpus(folder: Path, name: str) -> list[Mail]:
    if name == "spamassassin":
        return load_corpus(folder)
    messages, labels = read_parquet(folder / "mail" / f"{name}.parquet")
    return [Mail(raw, label == "spam") for raw, label in zip(messages, labels, strict=True)]


def generate(count: int, spam_share: float = 0.25, seed: int = 0) -> list[Mail]:
    """Make up messages from word lists. They are far easier to tell apart than real ones."""
    rng = np.random.default_rng(seed)
    topics = [words.split() for words in _TOPICS.values()]
    stray = [word for words in topics for word in words] + " ".join(_TONE.values()).split()
    messages = []
    for number in range(count):
        is_spam = bool(rng.random() < spam_share)
        topic = topics[rng.integers(3, 5) if is_spam else rng.integers(3)]
        pools = ((_COMMON.split(), 15), (topic, 8), (_TONE[is_spam].split(), 8), (stray, 8))
        body = rng.permutation([pool[i] for pool, size in pools for i in rng.integers(len(pool), size=size)])
        text = (
            f"From: sender{rng.integers(40)}@example.org\nTo: reader@example.org\n"
            f"Date: {format_datetime(datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=number))}\n"
            f"Message-ID: <{seed}.{number}@example.org>\nSubject: {' '.join(body[:4])}\n\n{' '.join(body)}\n"
        )
        messages.append(Mail(text.encode(), is_spam))
    return messages


def deliver(maildir: Path, messages: Iterable[Mail], first: int = 0) -> dict[str, bool]:
    """Write numbered files into a Maildir. Return whether each path is spam; its name does not say."""
    for name in ("cur", "new", "tmp"):
        (maildir / name).mkdir(parents=True, exist_ok=True)
    truth = {}
    for number, message in enumerate(messages, first):
        path = maildir.absolute() / "new" / f"{number:07}"
        path.write_bytes(message.raw)
        truth[str(path)] = message.is_spam
    return truth


def mbox_entry(raw: bytes) -> bytes:
    body = raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw
    return b"From MAILER-DAEMON Mon Jan  1 00:00:00 2024\n" + body.replace(b"\nFrom ", b"\n>From ") + b"\n"


def mail(command: str, state: Path, *arguments: object) -> dict[str, Any]:
    """Run `dtmpm mail COMMAND` in this process, and return its summary."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        status = dtmpm(["mail", command, "--state", str(state), *map(str, arguments), "--json"])
    if status:
        raise SystemExit(log.getvalue())
    return json.loads(output.getvalue())


def give_labels(state: Path, truth: dict[str, bool], paths: Iterable[str]) -> dict[str, Any]:
    return mail("label", state, *(f"--{'spam' if truth[path] else 'ham'}={path}" for path in paths))


def table(command: str, state: Path, *arguments: object) -> list[dict[str, str]]:
    """Return the rows that `export` or `suggest` writes."""
    out = state / "table.csv"
    mail(command, state, "--out", out, "--overwrite", *arguments)
    with out.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
