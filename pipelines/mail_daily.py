"""Replay mail day by day through Dovecot, with a user who corrects mistakes and jobs that get killed.

Each day, `sync` and `apply` are first killed at a random moment and then run again. The user then
moves spam out of the inbox and good mail out of Junk. Nothing is labelled in any other way.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from email.parser import BytesHeaderParser
from email.utils import parsedate_tz
from pathlib import Path

import numpy as np
from imapclient import IMAPClient

from pipelines.mail_corpus import Mail, generate, load_corpus, mail, table
from pipelines.mail_server import PASSWORD, running_dovecot

FOLDERS = INBOX, JUNK = "INBOX", "Junk"


def _day(raw: bytes) -> int:
    try:
        return date(
            *(parsedate_tz(str(BytesHeaderParser().parsebytes(raw)["date"])) or (0, 0, 0))[:3]
        ).toordinal()
    except ValueError:
        return 0


@dataclass
class Mailbox:
    """Messages go by their place in `is_spam`, which is written into their Message-ID."""

    client: IMAPClient
    is_spam: list[bool] = field(default_factory=list)

    def deliver(self, message: Mail) -> None:
        raw = message.raw.partition(b"\n")[2] if message.raw.startswith(b"From ") else message.raw
        self.client.append(INBOX, b"Message-ID: <%d@replay.invalid>\n" % len(self.is_spam) + raw)
        self.is_spam.append(message.is_spam)

    def numbers(self, folder: str) -> dict[int, int]:
        """Open the folder, and return the number of each message by its UID."""
        self.client.select_folder(folder)
        found = self.client.fetch(self.client.search(), ["BODY.PEEK[HEADER.FIELDS (MESSAGE-ID)]"])
        headers = {uid: parts[b"BODY[HEADER.FIELDS (MESSAGE-ID)]"] for uid, parts in found.items()}
        return {uid: int(header.partition(b"<")[2].partition(b"@")[0]) for uid, header in headers.items()}

    def correct(self, folder: str, other: str) -> list[int]:
        numbers = self.numbers(folder)
        wrong = [uid for uid, number in numbers.items() if self.is_spam[number] != (folder == JUNK)]
        if wrong:
            self.client.move(wrong, other)
        return [numbers[uid] for uid in wrong]

    def n_lost_or_doubled(self) -> int:
        copies = Counter(number for folder in FOLDERS for number in self.numbers(folder).values())
        return sum(copies[number] != 1 for number in range(len(self.is_spam)))


def run_killed(seconds: float, *arguments: object) -> bool:
    """Return whether the command was still running when its time was up."""
    command = [sys.executable, "-m", "dtmpm", "mail", *map(str, arguments)]
    try:
        subprocess.run(command, capture_output=True, timeout=seconds, check=True)
    except subprocess.TimeoutExpired:
        return True
    return False


def replay(days: Sequence[Sequence[Mail]], state: Path, seed: int = 0) -> Counter[str]:
    """The password must be in DTMPM_IMAP_PASSWORD."""
    rng, totals = np.random.default_rng(seed), Counter[str]()
    with running_dovecot() as server:
        box, url = Mailbox(server.client("reader")), server.url("reader")
        if not box.client.folder_exists(JUNK):
            box.client.create_folder(JUNK)
        mail("sync", state, url)
        began = time.perf_counter()
        run_killed(60, "sync", "--state", state, url)
        longest = dict.fromkeys(("sync", "apply"), startup := time.perf_counter() - began)
        corrected: list[int] = []
        print("| Day | Good mail | of it junked | Spam | of it junked |\n" + "|---" * 5 + "|")
        for day, messages in enumerate([*days, []], 1):
            for message in messages:
                box.deliver(message)
            for command, argument in (("sync", url), ("apply", "--yes")):
                seconds = rng.uniform(startup / 2, longest[command])
                totals["kills"] += run_killed(seconds, command, "--state", state, argument)
                began = time.perf_counter()
                mail(command, state, argument)
                longest[command] = max(longest[command], startup + time.perf_counter() - began)
            labels = {row["message_id"]: row["label"] for row in table("export", state)}
            truths = {f"{number}@replay.invalid": box.is_spam[number] for number in corrected}
            totals["corrections"] += len(corrected)
            totals["learned"] += sum(labels[one] == ("ham", "spam")[kind] for one, kind in truths.items())
            totals["lost or doubled"] += box.n_lost_or_doubled()
            missed, rescued = box.correct(INBOX, JUNK), box.correct(JUNK, INBOX)
            corrected, n_spam = missed + rescued, sum(message.is_spam for message in messages)
            counts = {
                "good": len(messages) - n_spam,
                "good junked": len(rescued),
                "spam": n_spam,
                "spam junked": n_spam - len(missed),
            }
            totals.update(counts)
            print(f"| {day} | {' | '.join(map(str, counts.values()))} |", flush=True)
            if not totals["marked"]:  # Mail that merely lies in the inbox is no label.
                good = [uid for uid, number in box.numbers(INBOX).items() if not box.is_spam[number]]
                box.client.add_flags(good, ["$NotJunk"])
                totals["marked"] = len(good)
    return totals


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="the data folder (default: made-up mail)")
    parser.add_argument("--days", type=int, default=25)
    parser.add_argument("--daily", type=int, default=60, help="messages a day, in the order of their dates")
    args = parser.parse_args(argv)
    count = args.days * args.daily
    corpus = load_corpus(args.data)[:count] if args.data else generate(count)
    corpus.sort(key=lambda message: _day(message.raw))
    os.environ["DTMPM_IMAP_PASSWORD"] = PASSWORD
    with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
        days = [corpus[start : start + args.daily] for start in range(0, len(corpus), args.daily)]
        print(dict(replay(days, Path(scratch) / "state")))


if __name__ == "__main__":
    main()
