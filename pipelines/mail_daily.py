"""Deliver the SpamAssassin corpus day by day, by its Date headers, and sync after each delivery.

As soon as both kinds have arrived, twenty messages that `suggest` lists get their true labels.
"""

import argparse
import tempfile
from collections.abc import Sequence
from datetime import date
from email.parser import BytesHeaderParser
from email.utils import parsedate_tz
from itertools import groupby
from pathlib import Path

import numpy as np

from pipelines.mail_corpus import Mail, deliver, generate, give_labels, load_corpus, mail, table


def by_day(corpus: Sequence[Mail]) -> list[tuple[date, list[Mail]]]:
    """Dates are often forged or broken, so the outermost 2% at each end count as the first or last day."""
    days = np.array([_day(message.raw) for message in corpus])
    first, last = np.quantile(days[days > 0], [0.02, 0.98]).astype(int)
    dated = sorted(zip(days.clip(first, last).tolist(), corpus, strict=True), key=lambda pair: pair[0])
    return [
        (date.fromordinal(day), [message for _, message in pairs])
        for day, pairs in groupby(dated, key=lambda pair: pair[0])
    ]


def _day(raw: bytes) -> int:
    try:
        return date(
            *(parsedate_tz(str(BytesHeaderParser().parsebytes(raw)["date"])) or (0, 0, 0))[:3]
        ).toordinal()
    except ValueError:
        return 0


def replay(corpus: Sequence[Mail], folder: Path, n_labels: int, start: int) -> None:
    state, maildir = folder / "state", folder / "Maildir"
    truth: dict[str, bool] = {}
    on_arrival: list[tuple[bool, str]] = []
    labeled = False
    print("| Day | Generation | Messages | Spam % | Changed | New space | Error % |\n" + "|---" * 7 + "|")
    for day, messages in by_day(corpus):
        truth.update(today := deliver(maildir, messages, len(truth)))
        summary = mail("sync", state, maildir)
        if not labeled and min(sum(truth.values()), len(truth) - sum(truth.values())) >= start:
            give_labels(state, truth, [row["source"] for row in table("suggest", state, "-n", n_labels)])
            summary, labeled = mail("sync", state, maildir), True
        rows = [row for row in table("export", state) if row["spam_probability"] and not row["label"]]
        if rows:
            on_arrival += [(today[row["source"]], row["verdict"]) for row in rows if row["source"] in today]
            error = np.mean([(float(row["spam_probability"]) > 0.5) != truth[row["source"]] for row in rows])
            share = np.mean([*truth.values()])
            print(
                f"| {day} | {summary['generation']} | {len(truth)} | {share * 100:.1f} | "
                f"{summary['changed']} | {'yes' if summary['space_fitted'] else ''} | {error * 100:.1f} |",
                flush=True,
            )
    print(f"\nLabels given: {summary['labels']}")
    for name, is_spam in (("ham", False), ("spam", True)):
        verdicts = [verdict for kind, verdict in on_arrival if kind == is_spam]
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("ham", "unsure", "spam"))
        print(f"Verdicts of {len(verdicts)} {name} messages on the day that they came: {counts}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="the data folder or tar file (default: made-up mail)"
    )
    parser.add_argument("--labels", type=int, default=20)
    parser.add_argument("--start", type=int, default=30, help="label once so many of each kind have arrived")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
        replay(load_corpus(args.data) if args.data else generate(200), Path(scratch), args.labels, args.start)


if __name__ == "__main__":
    main()
