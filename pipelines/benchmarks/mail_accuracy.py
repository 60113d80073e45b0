"""Compare `dtmpm mail` with bogofilter on the same labelled messages of each spam corpus."""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from dtmpm.core.arrays import Ints, Mask
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.datasets import draw_labeled
from pipelines.mail_corpus import Mail, deliver, give_labels, mail, spam_corpus, table

CORPORA = ("spamassassin", "enron1", "enron4", "csdmc2010", "enron2", "enron5")  # The last three: set aside.


def draw(is_spam: Mask, labels: str, seed: int) -> Ints:
    """`labels` is a number of random messages, or HAM+SPAM for so many of each."""
    rng = np.random.default_rng(seed)
    if "+" not in labels:
        return draw_labeled(is_spam, int(labels), rng)
    counts = enumerate(map(int, labels.split("+")))
    return np.concatenate(
        [rng.choice(np.flatnonzero(is_spam == k), count, replace=False) for k, count in counts]
    )


def run_dtmpm(folder: Path, truth: dict[str, bool], given: Sequence[str]) -> dict[str, tuple[str, float]]:
    # Parsing uses no labels, so each split starts from a copy of one unlabelled state.
    state = Path(shutil.copytree(folder / "unlabeled", folder / "state"))
    give_labels(state, truth, given)
    mail("sync", state, folder / "Maildir")
    rows = table("export", state)
    shutil.rmtree(state)
    return {row["source"]: (row["verdict"], float(row["spam_probability"])) for row in rows}


def run_bogofilter(
    folder: Path, truth: dict[str, bool], given: Sequence[str]
) -> dict[str, tuple[str, float]]:
    with tempfile.TemporaryDirectory(dir=folder) as wordlist:

        def call(option: str, paths: Sequence[str]) -> str:
            command = ["bogofilter", "-C", "-d", wordlist, "-b", option]
            done = subprocess.run(command, input="\n".join([*paths, ""]), capture_output=True, text=True)
            if done.returncode > 2:  # 0, 1 and 2 are its verdicts.
                raise SystemExit(done.stderr)
            return done.stdout

        call("-s", [path for path in given if truth[path]])
        call("-n", [path for path in given if not truth[path]])
        lines = [line.rsplit(" ", 2) for line in call("-T", list(truth)).splitlines()]
    names = {"H": "ham", "S": "spam", "U": "unsure"}
    return {path: (names[verdict], float(score)) for path, verdict, score in lines}


def measure(results: dict[str, tuple[str, float]], hidden: dict[str, bool]) -> dict[str, float]:
    is_spam = np.array(list(hidden.values()))
    verdicts, probabilities = map(np.array, zip(*(results[path] for path in hidden), strict=True))
    return {
        "Good mail called spam": 100 * np.mean(verdicts[~is_spam] == "spam"),
        "Spam called spam": 100 * np.mean(verdicts[is_spam] == "spam"),
        "Unsure": 100 * np.mean(verdicts == "unsure"),
        "Error at 0.5": 100 * np.mean((probabilities > 0.5) != is_spam),
        "AUC": 100 * roc_auc_score(is_spam, probabilities),
    }


def thinned(corpus: list[Mail], spam_share: float | None) -> list[Mail]:
    """Drop repeated messages, and enough spam to leave it at `spam_share`."""
    corpus = list({message.raw: message for message in corpus}.values())
    if spam_share is None:
        return corpus
    ham, spam = ([message for message in corpus if message.is_spam == kind] for kind in (False, True))
    kept = np.random.default_rng(0).permutation(len(spam))[: round(len(ham) * spam_share / (1 - spam_share))]
    return [*ham, *(spam[row] for row in kept)]


def run_corpus(corpus: list[Mail], splits: dict[str, int], first_seed: int) -> Iterator[dict]:
    classes = np.array([message.is_spam for message in corpus])
    with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
        folder = Path(scratch)
        truth = deliver(folder / "Maildir", corpus)
        mail("sync", folder / "unlabeled", folder / "Maildir")
        paths = np.array(list(truth))
        for labels, count in splits.items():
            for seed in range(first_seed, first_seed + count):
                given = paths[draw(classes, labels, seed)].tolist()
                ours = run_dtmpm(folder, truth, given)
                # Of several copies of a message, dtmpm lists one.
                hidden = {path: truth[path] for path in sorted(ours.keys() - given)}
                for name, results in (("dtmpm", ours), ("bogofilter", run_bogofilter(folder, truth, given))):
                    yield {"Labels": labels, "Filter": name, **measure(results, hidden)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--labels", nargs="+", default=["20", "100", "400"])
    parser.add_argument("--splits", type=int, nargs="+", default=[10, 5, 3], help="for each of --labels")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--spam-share", type=float, help="drop spam until it is this share of the mail")
    args = parser.parse_args(argv)
    if shutil.which("bogofilter") is None:
        parser.error("bogofilter is not installed")
    splits = dict(zip(args.labels, args.splits, strict=False))
    results = pd.DataFrame(
        {"Corpus": name, **row}
        for name in args.corpora
        for row in run_corpus(thinned(spam_corpus(args.data, name), args.spam_share), splits, args.first_seed)
    )
    means = results.groupby(["Labels", "Filter", "Corpus"], sort=False).mean()
    overall = means.groupby(["Labels", "Filter"], sort=False).mean()
    for figures in (means, overall):
        print(
            markdown(figures.set_axis(figures.index.map(", ".join)), ", ".join(figures.index.names), 2),
            end="\n\n",
        )


if __name__ == "__main__":
    main()
