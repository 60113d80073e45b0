"""Compare `dtmpm mail` with bogofilter on the same labelled messages of the SpamAssassin corpus."""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from dtmpm.core.arrays import Floats, Ints, Mask
from pipelines.datasets import draw_labeled
from pipelines.mail_corpus import deliver, give_labels, load_corpus, mail, table

_COLUMNS = ("Error %", "Worst error %", "AUC", "Ham called spam %", "Spam called spam %", "Unsure %")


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
    # Parsing and the SVD use no labels, so each split starts from a copy of one unlabelled state.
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


def measure(results: dict[str, tuple[str, float]], hidden: dict[str, bool]) -> Floats:
    is_spam = np.array(list(hidden.values()))
    verdicts, probabilities = map(np.array, zip(*(results[path] for path in hidden), strict=True))
    error = np.mean((probabilities > 0.5) != is_spam)
    shares = [
        np.mean(verdicts[~is_spam] == "spam"),
        np.mean(verdicts[is_spam] == "spam"),
        np.mean(verdicts == "unsure"),
    ]
    return np.array([100 * error, roc_auc_score(is_spam, probabilities), *np.multiply(100, shares)])


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder, or a tar file of ham/ and spam/")
    parser.add_argument("--labels", nargs="+", default=["20", "10+10", "100", "400"])
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--ham", type=int, help="keep only so many ham messages")
    parser.add_argument("--spam", type=int, help="keep only so many spam messages")
    args = parser.parse_args(argv)
    if shutil.which("bogofilter") is None:
        parser.error("bogofilter is not installed")
    corpus = load_corpus(args.data)
    classes = np.array([message.is_spam for message in corpus])
    kept = np.sort(np.r_[np.flatnonzero(~classes)[: args.ham], np.flatnonzero(classes)[: args.spam]])
    print("| Labels | Filter |", " | ".join(_COLUMNS), "|\n" + "|---" * (2 + len(_COLUMNS)) + "|")
    with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
        folder = Path(scratch)
        truth = deliver(folder / "Maildir", [corpus[row] for row in kept])
        mail("sync", folder / "unlabeled", folder / "Maildir")
        paths = np.array(list(truth))
        for labels in args.labels:
            splits = [
                paths[draw(classes[kept], labels, args.first_seed + i)].tolist() for i in range(args.splits)
            ]
            for name, run in (("dtmpm", run_dtmpm), ("bogofilter", run_bogofilter)):
                figures = np.array(
                    [measure(run(folder, truth, given), _without(truth, given)) for given in splits]
                )
                error, auc, lost, caught, unsure = figures.mean(axis=0)
                worst = figures[:, 0].max()
                cells = f"{error:.2f} | {worst:.1f} | {auc:.4f} | {lost:.2f} | {caught:.1f} | {unsure:.1f}"
                print(f"| {labels} | {name} | {cells} |", flush=True)


def _without(truth: dict[str, bool], given: Sequence[str]) -> dict[str, bool]:
    return {path: truth[path] for path in sorted(truth.keys() - given)}


if __name__ == "__main__":
    main()
