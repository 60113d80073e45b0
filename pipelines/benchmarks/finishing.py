"""Count the answers that `finish` and BARGAIN need until a table is at most 5% wrong, with 95% confidence.

BARGAIN is by Zeighami, Shankar and Parameswaran (SIGMOD 2026): `pip install bargain`.
"""

import argparse
import json
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from dtmpm import Project
from pipelines.benchmarks.real_tables import Table, set_aside, table_names
from pipelines.benchmarks.text_sets import SET_ASIDE, TextSet, fit_logistic, set_names, vectors_of

MAX_ROWS, MAX_ERROR = 20_000, 0.05
STAGES = ("early training", "later training", "audit", "review")
EARLY = 100  # Answers.


class Task(NamedTuple):
    """A table with its options for dtmpm, and the features and the model for the peer."""

    frame: pd.DataFrame
    y: np.ndarray
    options: dict[str, Any]
    peer_X: Callable[[], np.ndarray]
    peer: Callable[[np.ndarray, np.ndarray, int], Any]


def table_task(folder: Path, name: str) -> Task:
    table = Table.load(folder, name, n_rows=MAX_ROWS)
    return Task(
        table.frame,
        table.y,
        {},
        lambda: table.peer_X,
        lambda X, y, seed: RandomForestClassifier(100, random_state=seed).fit(X, y),
    )


def text_task(folder: Path, name: str) -> Task:
    texts = TextSet.load(folder, name)
    return Task(
        pd.DataFrame({"text": texts.texts}),
        texts.y,
        {"text": ["text"], "embed": ["text"]},
        cache(lambda: vectors_of(texts.pool(embed=True))),
        lambda X, y, _: fit_logistic(X, y),
    )


def ours(table: Task, seed: int) -> dict[str, float]:
    truth, asked, forecasts = pd.Series(table.y).astype(str), set(), []

    def ask(rows: pd.DataFrame) -> pd.Series:
        forecasts.append((len(asked), rows.attrs))
        asked.update(rows.index)
        return truth[rows.index]

    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        project = Project(folder, data=table.frame, seed=seed, **table.options)
        certificate = project.finish(ask, max_error=MAX_ERROR, seed=seed)
        error = float(np.mean(project.export()["label"].astype(str) != truth))
    total = len(asked)
    misses = [abs((done + plan["remaining"]) / total - 1) for done, plan in forecasts if done >= total / 4]
    return {
        "answers": len(asked),
        "error": error,
        "audits": len(certificate.audits),
        "forecast": float(np.median(misses or [0])),
        **ranges(forecasts, total),
    }


def ranges(forecasts: list[tuple[int, dict]], total: int) -> dict[str, float]:
    """Return, by stage, how often the range held the true total, and its upper end over its lower one.

    A range that starts at 0 is of a step without a model, and says nothing.
    """
    found = defaultdict(list)
    for done, plan in forecasts:
        low, high = plan["interval"]
        stage = STAGES[done > EARLY] if plan["step"] == "train" else plan["step"]
        if low:
            found[f"held, {stage}"].append(low <= total - done <= high)
            found[f"width, {stage}"].append((done + high) / (done + low))
    return {name: float(np.mean(values)) for name, values in found.items()}


def bargain(table: Task, seed: int) -> dict[str, float]:
    """Return the answers for each of three sizes of the peer's training set."""
    n_rows, order = len(table.y), np.random.default_rng(seed).permutation(len(table.y))
    sizes = {"200": 200, "n/20": n_rows // 20, "n/5": n_rows // 5}
    return {name: size + _cascade(table, *np.split(order, [size]), seed) for name, size in sizes.items()}


def _cascade(table: Task, known: np.ndarray, others: np.ndarray, seed: int) -> int:
    from BARGAIN.process.BARGAIN_A import BARGAIN_A

    model = table.peer(table.peer_X()[known], table.y[known], seed)
    chances, truth = model.predict_proba(table.peer_X()[others]), table.y[others]
    ordered, guesses = np.sort(np.pad(chances, ((0, 0), (1, 0)))), model.classes_[chances.argmax(axis=1)]
    margins = ordered[:, -1] - ordered[:, -2]
    proxy = SimpleNamespace(reset=dict, get_preds_and_scores=lambda rows, _: (guesses[rows], margins[rows]))
    oracle = SimpleNamespace(
        reset=dict,
        is_answer_correct=lambda rows, _, given: truth[rows] == given,
        get_pred=lambda _, rows: truth[rows],
    )
    target = 1 - MAX_ERROR * len(table.y) / len(others)
    process = BARGAIN_A(proxy, oracle, target, delta=0.05, verbose=False, seed=seed)
    return sum(process.process(list(range(len(others))), return_oracle_usage=True)[1])


def kept(run: Callable[[Task, int], dict], name: str, seed: int, args: argparse.Namespace) -> dict:
    """A finished run is not repeated, so that several processes can share the work."""
    if not (file := args.out / f"{run.__name__}-{name}-{seed}.json").exists():
        load = text_task if args.text else table_task
        started, found = time.process_time(), run(load(args.data, name), seed)
        file.write_text(json.dumps(found))
        print(run.__name__, name, seed, found, f"{time.process_time() - started:.0f} s", flush=True)
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--out", type=Path, required=True, help="where finished runs are kept")
    parser.add_argument("--text", action="store_true", help="the text sets, embedded, in place of the tables")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", choices=["ours", "bargain"])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    names = args.tables or (set_names if args.text else table_names)(args.data)
    found = {
        run.__name__: pd.concat(
            {name: pd.DataFrame(kept(run, name, s, args) for s in args.seeds) for name in names}
        )
        for run in (ours, bargain)
        if args.only in (None, run.__name__)
    }
    if args.only:
        return
    runs, table = found["ours"], found["ours"].groupby(level=0).mean()
    table["bargain"] = found["bargain"].groupby(level=0).mean().min(axis=1)
    table["ratio"] = table["answers"] / table["bargain"]
    print(table.filter(regex="^[^,]*$").round(3).to_string())
    is_aside = table.index.isin(SET_ASIDE if args.text else set_aside(args.data))
    for title, part in (("Developed on", table[~is_aside]), ("Set aside", table[is_aside]), ("All", table)):
        print(f"{title}: {np.exp(np.log(part['ratio']).mean()):.2f} times; worst {part['ratio'].max():.2f}")
    print(f"Over the limit: {(runs['error'] > MAX_ERROR).sum()} of {len(runs)} runs")
    print(f"Median forecast within 30%, from a quarter on: {(runs['forecast'] <= 0.3).mean():.0%} of runs")
    for stage in (stage for stage in STAGES if f"held, {stage}" in runs):
        held, width = runs[f"held, {stage}"], runs[f"width, {stage}"].median()
        print(f"Range, {stage}: held {held.mean():.0%}, worst run {held.min():.0%}; {width:.1f} times wide")


if __name__ == "__main__":
    main()
