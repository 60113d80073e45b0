"""Replay each corpus in the order of its arrival, through `dtmpm mail sync` and through bogofilter.

The user labels 20 random messages of the first 300. Then 150 arrive a day, and each is judged on its day.
"""

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dtmpm.mail.identity import bare, message_key
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.mail_accuracy import run_bogofilter
from pipelines.datasets import draw_labeled
from pipelines.mail_corpus import Mail, deliver, give_labels, mail, spam_corpus, table

CORPORA = ("enron1", "enron4", "enron2", "enron5")  # The last two: set aside.
FILTERS = ("dtmpm", "bogofilter")
USERS = ("marks", "rescues", "idle")
_FIRST, _LABELS, _DAILY, _MARKS = 300, 20, 150, 5


def corrections(user: str, today: dict[str, bool], called_spam: dict[str, bool]) -> list[str]:
    """One who `marks` never looks in Junk. One who `rescues` also finds all the good mail there."""
    missed = [path for path, is_spam in today.items() if is_spam and not called_spam[path]]
    lost = [path for path, is_spam in today.items() if not is_spam and called_spam[path]]
    return {"marks": missed[:_MARKS], "rescues": missed[:_MARKS] + lost, "idle": []}[user]


def replay(corpus: Sequence[Mail], judge: str, user: str, days: int, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
        folder = Path(scratch)
        maildir, state = folder / "Maildir", folder / "state"
        truth = deliver(maildir, corpus[:_FIRST])
        rows = draw_labeled(np.array(list(truth.values())), _LABELS, np.random.default_rng(seed))
        given = np.array(list(truth))[rows].tolist()
        if judge == "dtmpm":
            give_labels(state, truth, given)
            mail("sync", state, maildir)
        keys: dict[str, bytes] = {}
        outcomes: list[tuple[bool, bool]] = []
        for first in range(_FIRST, _FIRST + days * _DAILY, _DAILY):
            truth |= (today := deliver(maildir, corpus[first : first + _DAILY], first))
            if judge == "dtmpm":
                keys |= {path: message_key(bare(Path(path).read_bytes())) for path in truth.keys() - keys}
                mail("sync", state, maildir)
                # Of several copies of a message, dtmpm lists one.
                spam = {keys[row["source"]] for row in table("export", state) if row["verdict"] == "spam"}
                called = {path: keys[path] in spam for path in today}
            else:
                results = run_bogofilter(folder, {path: truth[path] for path in (*given, *today)}, given)
                called = {path: results[path][0] == "spam" for path in today}
            outcomes += [(today[path], called[path]) for path in today]
            given += (marked := corrections(user, today, called))
            if marked and judge == "dtmpm":
                give_labels(state, truth, marked)
    is_spam, called_spam = np.array(outcomes).T
    return {
        "Good mail called spam": 100 * called_spam[~is_spam].mean(),
        "Spam caught": 100 * called_spam[is_spam].mean(),
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--starts", type=int, nargs="+", default=[0, 2500])
    parser.add_argument("--filters", nargs="+", choices=FILTERS, default=FILTERS)
    parser.add_argument("--user", choices=USERS, default="marks")
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if "bogofilter" in args.filters and shutil.which("bogofilter") is None:
        parser.error("bogofilter is not installed")
    corpora = {name: spam_corpus(args.data, name) for name in args.corpora}
    for judge in args.filters:
        runs = pd.DataFrame(
            {
                f"{name} from {start}": replay(corpus[start:], judge, args.user, args.days, args.seed)
                for name, corpus in corpora.items()
                for start in args.starts
            }
        ).T
        lost, caught = runs.to_numpy().T
        runs.loc["Mean"], runs.loc["Worst"] = [lost.mean(), caught.mean()], [lost.max(), caught.min()]
        print(markdown(runs, judge, 2), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
