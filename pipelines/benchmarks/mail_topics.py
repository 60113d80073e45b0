"""Measure `mail sync --topics` on the R mailing lists, beside tf-idf with logistic regression."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.auto_sets import draw_per_class
from pipelines.mail_corpus import Mail, deliver, mail, read_parquet, table


def measure(messages: list[bytes], lists: np.ndarray, count: int, seed: int) -> dict[str, float]:
    """File `count` messages of each list in its folder, and leave the rest in the inbox."""
    given = draw_per_class(np.unique(lists, return_inverse=True)[1], count, np.random.default_rng(seed))
    hidden = np.setdiff1d(np.arange(len(lists)), given)
    with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
        maildir, state = Path(scratch) / "Maildir", Path(scratch) / "state"
        paths = deliver(maildir, [Mail(messages[row], False) for row in hidden])
        for row in given:
            deliver(maildir / f".{lists[row]}", [Mail(messages[row], False)], row)
        mail("sync", state, maildir, "--topics")
        proposed = {row["source"]: row["topic"] for row in table("export", state)}
    words = TfidfVectorizer(sublinear_tf=True, decode_error="replace").fit_transform(messages)
    answers = {
        "dtmpm": np.array([proposed.get(path, "") for path in paths]),
        "tf-idf": LogisticRegression(C=10).fit(words[given], lists[given]).predict(words[hidden]),
    }
    return {name: 100 * np.mean(answer != lists[hidden]) for name, answer in answers.items()}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--labels", type=int, default=20, help="for each list")
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args(argv)
    messages, lists = read_parquet(args.data / "mail" / "rlists.parquet")
    errors = pd.DataFrame(
        measure(messages, np.array(lists), args.labels, seed) for seed in range(args.splits)
    )
    print(markdown(errors.agg(["mean", "max"]), "Error"))


if __name__ == "__main__":
    main()
