"""Measure `auto` on text, with and without embeddings, beside its peers on the same splits.

    python -m pipelines.benchmarks.text_accuracy DATA_FOLDER --out results/text --earlier CHECKOUT

Each finished set is kept under --out, so a second run does only what is missing.
docs/results-text.md describes the protocol.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dtmpm.core.arrays import Ints
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.text_sets import SET_ASIDE, SIZES, TextSet, set_names, vectors_of

SPLITS = {"few": 8, "some": 4}
FIRST_SEED = 1000

_EARLIER_PROGRAM = """
import json, sys, warnings, pandas, dtmpm
warnings.simplefilter("ignore")
texts, splits = json.load(sys.stdin)
frame = pandas.DataFrame({"text": texts})
json.dump([dtmpm.AutoLabeler().fit(frame, y).transduction_.tolist() for y in splits], sys.stdout)
"""


def measure(texts: TextSet, splits: Sequence[Ints]) -> pd.DataFrame:
    words, beside, embedded = texts.pool(), texts.pool(useless=True), texts.pool(embed=True)
    return pd.DataFrame(
        {
            "auto": texts.auto(words, labeled),
            "with a useless column": texts.auto(beside, labeled),
            "tf-idf": texts.logistic(texts.tfidf, labeled),
            "auto --embed": texts.auto(embedded, labeled),
            "MiniLM": texts.logistic(vectors_of(embedded), labeled),
        }
        for labeled in splits
    )


def measure_earlier(texts: TextSet, splits: Sequence[Ints], checkout: Path) -> pd.DataFrame:
    """Run the `AutoLabeler` of another version, in a process of its own."""
    given = [np.where(np.isin(np.arange(len(texts.y)), rows), texts.y, -1).tolist() for rows in splits]
    printed = subprocess.check_output(
        [sys.executable, "-c", _EARLIER_PROGRAM],
        input=json.dumps([texts.texts, given]).encode(),
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": ".", "OMP_NUM_THREADS": "1"},
    )
    return pd.DataFrame({"earlier": list(map(texts.error, np.array(json.loads(printed)), splits))})


def report(results: pd.DataFrame) -> Iterator[str]:
    for size, part in results.groupby("labels"):
        errors = part.drop(columns="labels").groupby("set").mean()
        errors["auto behind tf-idf"] = errors["auto"] - errors["tf-idf"]
        errors["--embed behind the best peer"] = errors["auto --embed"] - errors.filter(
            ["MiniLM", "earlier"]
        ).min(axis=1)
        is_aside = errors.index.isin(SET_ASIDE)
        groups = {"tuned on": errors[~is_aside], "set aside": errors[is_aside], "all": errors}
        means = pd.DataFrame({f"**Mean, {name}**": group.mean() for name, group in groups.items()}).T
        yield markdown(pd.concat([errors, means]), f"{size.capitalize()} labels")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT", help="another version to compare with")
    parser.add_argument("--sets", nargs="+", metavar="SET")
    parser.add_argument("--splits", type=int, nargs=2, default=SPLITS.values(), help="with few and with some")
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    counts = dict(zip(SIZES, options.splits, strict=True))
    draws = [(size, FIRST_SEED + split) for size in SIZES for split in range(counts[size])]
    results = []
    for name in options.sets or set_names(options.data):
        texts = TextSet.load(options.data, name)
        splits = [texts.split(*draw) for draw in draws]
        own, earlier = (
            options.out / f"{name}-{counts['few']}-{counts['some']}{end}.csv" for end in ("", "-earlier")
        )
        if not own.exists():
            with threadpool_limits(1):
                measure(texts, splits).to_csv(own, index=False)
        if options.earlier and not earlier.exists():
            measure_earlier(texts, splits, options.earlier).to_csv(earlier, index=False)
        found = pd.concat(map(pd.read_csv, [own, earlier] if options.earlier else [own]), axis=1)
        results.append(found.assign(set=name, labels=[size for size, _ in draws]))
    print("\n".join(report(pd.concat(results))))


if __name__ == "__main__":
    main()
