"""Reproduce Tables 1 and 2 and Figure 2 of Huang et al., "Transductive Minimax Probability Machine".

    python -m pipelines.papers.tmpm DATA_FOLDER --out results/tmpm

Each finished split is kept under --out, so a second run does only what is missing.
docs/results-tmpm.md describes the protocol.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

from dtmpm.core.arrays import UNLABELED, Ints, Matrix
from pipelines import datasets
from pipelines.papers import tmpm_methods as methods

FIRST_SETS = ("g50c", "g241c", "breast", "australian", "digit1", "pcmac", "text", "adult", "kddcup")
SECOND_SETS = ("coil20", "uspst")
WHOLE_KDDCUP = "kddcup-all"
KEPT_ROWS = {"kddcup": 20_000, "coil20": 576, "uspst": 803}
MANY_ROWS = ("adult", "kddcup")
SPLITS = 20
TEXTS = ("pcmac", "text")
TABLES = tuple(name for name in FIRST_SETS if name not in TEXTS)

PAPER_FIRST = {
    "TMPM": (4.8, 13.1, 2.8, 15.2, 9.0, 30.5, 35.2, 20.5, 0.6),
    "SVM": (16.7, 36.9, 3.2, 19.3, 20.0, 38.4, 35.5, 26.8, 5.1),
    "MPM": (18.1, 37.4, 3.3, 19.6, 25.1, 39.7, 38.9, 24.2, 1.6),
    "EM": (9.3, 37.7, 8.6, 19.9, 11.3, 33.1, 33.7, 24.2, 1.0),
    "TSVM light, linear": (4.8, 17.5, 2.8, 16.5, 16.7, 40.9, 27.0, None, None),
    "TSVM light, RBF": (5.0, 14.3, 3.5, 16.7, 15.6, 41.6, 29.5, None, None),
    "TSVM multi-switch, linear": (6.0, 17.1, 3.2, 16.3, 15.7, 38.8, 26.3, 22.3, None),
    "TSVM multi-switch, RBF": (4.9, 15.1, 3.3, 17.0, 15.6, 37.8, 27.4, None, None),
    "LDS": (9.2, 15.7, 4.3, 16.8, 13.5, 38.4, 27.4, None, None),
    "SMIR": (17.1, 36.8, 4.0, 19.9, 12.5, 44.7, 35.2, None, None),
}
PAPER_SECOND = {
    "TMPM, graph": (11.7, 13.6),
    "LapMPM": (12.9, 16.6),
    "SVM": (13.3, 16.5),
    "LapSVM": (10.5, 14.2),
}


@dataclass(frozen=True)
class Row:
    """A line of a table. On the sets in `slow` it runs `few` splits, unless --splits is given."""

    title: str
    method: Callable[[Matrix], methods.Labeler]
    sets: Sequence[str]
    slow: Sequence[str] = ()
    few: int = 3
    raw: bool = False


FIRST_ROWS = (
    Row("TMPM", methods.tmpm, (*FIRST_SETS, WHOLE_KDDCUP), slow=TEXTS, few=10),
    Row("TMPM, slack=1", partial(methods.tmpm, slack=1), TABLES),
    Row("TMPM, isotropic", partial(methods.tmpm, reg_kind="isotropic"), TABLES),
    Row("TMPM, SVD route", partial(methods.tmpm, reduction="svd"), TEXTS, raw=True),
    Row("TMPM, raw columns", methods.tmpm, ("pcmac", "kddcup"), slow=TEXTS, few=2, raw=True),
    Row("TMPM, the labels' ratio", partial(methods.tmpm, true_ratio=False), TABLES),
    Row("SVM", methods.svm, FIRST_SETS),
    Row("MPM", methods.mpm, FIRST_SETS),
    Row("EM", methods.expectation_maximization, FIRST_SETS, slow=MANY_ROWS),
    Row("LapMPM", methods.lap_mpm, FIRST_SETS),
    Row("SelfTraining", methods.self_training, FIRST_SETS),
    Row("LabelSpreading", methods.label_spreading, FIRST_SETS, slow=MANY_ROWS),
)
_rbf_tmpm = partial(methods.rbf_model, transductive=True)
SECOND_ROWS = (
    Row("TMPM, graph", partial(_rbf_tmpm, graph=True), SECOND_SETS),
    Row("TMPM, no graph", partial(_rbf_tmpm, graph=False), SECOND_SETS, slow=SECOND_SETS, few=10),
    Row(
        "LapMPM", partial(methods.rbf_model, transductive=False, graph=True), SECOND_SETS, SECOND_SETS, few=10
    ),
    Row("SVM", methods.svm, SECOND_SETS),
    Row("MPM", methods.mpm, SECOND_SETS),
    Row("SelfTraining", methods.self_training, SECOND_SETS),
    Row("LabelSpreading", methods.label_spreading, SECOND_SETS),
)

Results = dict[str, list[dict[str, float]]]  # For each row's title, the error and seconds of each split.


def prepared(name: str, X: Matrix) -> Matrix:
    """Treat the two sets of raw counts. The paper does not say what it did with them."""
    if name == "pcmac":
        return sparse.csr_array(TfidfTransformer().fit_transform(X))  # `text` comes in this form.
    return np.log1p(X) if name in ("kddcup", WHOLE_KDDCUP) else X


def draw_split(y: Ints, n_labels: int, seed: int) -> tuple[methods.Split, Ints]:
    """Return what the methods may know, and the rows on which they are judged."""
    rng = np.random.default_rng(seed)
    labeled = datasets.draw_labeled(y, n_labels, rng)
    others = rng.permutation(np.setdiff1d(np.arange(len(y)), labeled))
    known = np.full(len(y), UNLABELED, np.int32)
    known[labeled] = y[labeled]
    validation = others[:n_labels]
    return methods.Split(known, validation, y[validation], float(y[others].mean())), others[n_labels:]


def run_set(
    name: str, folder: Path, out: Path, n_splits: int | None, titles: Sequence[str] | None
) -> Results:
    cache = out / f"{name}.json"
    results: Results = json.loads(cache.read_text()) if cache.exists() else {}
    X, y = datasets.load("kddcup" if name == WHOLE_KDDCUP else name, folder)
    X, y = datasets.subsample(X, y, KEPT_ROWS.get(name, len(y)))
    rows, n_labels = (SECOND_ROWS, 50) if name in SECOND_SETS else (FIRST_ROWS, 10)
    for row in rows:
        done = results.get(row.title, [])
        seeds = range(len(done), n_splits or (row.few if name in row.slow else SPLITS))
        if name not in row.sets or not seeds or (titles and row.title not in titles):
            continue
        print(f"{name}: {row.title}", file=sys.stderr, flush=True)
        features = X if row.raw else prepared(name, X)
        start = time.process_time()
        label = row.method(features)
        shared_seconds = time.process_time() - start  # Every split would pay this if run alone.
        for seed in seeds:
            split, judged = draw_split(y, n_labels, seed)
            start = time.process_time()
            error = 100 * np.mean(label(split)[judged] != y[judged])
            done.append({"error": error, "seconds": shared_seconds + time.process_time() - start})
            results[row.title] = done
            cache.with_suffix(".part").write_text(json.dumps(results))
            cache.with_suffix(".part").replace(cache)
    return {title: splits[:n_splits] for title, splits in results.items()}


def describe_errors(splits: list[dict[str, float]], n_splits: int) -> str:
    errors = [split["error"] for split in splits]
    return f"{np.mean(errors):.1f} ± {np.std(errors):.1f}" + (
        f" ({len(errors)})" if len(errors) < n_splits else ""
    )


def print_table(title: str, sets: Sequence[str], lines: dict[str, dict[str, str]]) -> None:
    print(f"\n{title}\n\n| | {' | '.join(sets)} |\n|{'---|' * (len(sets) + 1)}")
    for name, cells in lines.items():
        if any(data_set in cells for data_set in sets):
            print(f"| {name} | {' | '.join(cells.get(data_set, '') for data_set in sets)} |")


def print_tables(
    title: str,
    rows: Sequence[Row],
    paper: dict[str, dict[str, str]],
    results: dict[str, Results],
    n_splits: int,
) -> None:
    def line(row: Row, describe: Callable[[list[dict[str, float]]], str]) -> dict[str, str]:
        return {name: describe(results[name][row.title]) for name in sets if row.title in results[name]}

    sets = [name for name in rows[0].sets if name in results]
    if not sets:
        return
    errors = {row.title: line(row, partial(describe_errors, n_splits=n_splits)) for row in rows}
    medians = line(rows[0], lambda splits: f"{np.median([split['error'] for split in splits]):.1f}")
    first = {rows[0].title: errors[rows[0].title], f"{rows[0].title}, median": medians}
    print_table(
        f"{title}: error in %, mean ± standard deviation (splits, if fewer)", sets, first | errors | paper
    )
    seconds = {row.title: line(row, lambda splits: f"{mean_of('seconds', splits):.2f}") for row in rows}
    print_table(f"{title}: CPU seconds for a split, with the search on validation labels", sets, seconds)


def mean_of(key: str, splits: list[dict[str, float]]) -> float:
    return float(np.mean([split[key] for split in splits]))


def quoted(figures: dict[str, tuple], sets: Sequence[str]) -> dict[str, dict[str, str]]:
    return {
        f"*Paper: {title}*": {name: f"*{error}*" for name, error in zip(sets, errors, strict=True) if error}
        for title, errors in figures.items()
    }


def draw_figure(results: dict[str, Results], path: Path) -> None:
    """Draw Figure 2: accuracy against time, one panel a data set."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 9), layout="constrained")
    titles = [row.title for row in FIRST_ROWS if "," not in row.title]
    legend = {}
    for name, axes in zip(FIRST_SETS, figure.subplots(3, 3).flat, strict=True):
        for index, title in enumerate(titles):
            if splits := results.get(name, {}).get(title):
                accuracy = 100 - np.array([split["error"] for split in splits])
                style = f"C{index}{'osD^vP*'[index]}"
                legend[title] = axes.errorbar(
                    mean_of("seconds", splits), accuracy.mean(), accuracy.std(), fmt=style
                )
        axes.set(title=name, xscale="log", xlim=(0.003, 100), xlabel="CPU seconds", ylabel="Accuracy (%)")
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(titles))
    figure.savefig(path)


def main(argv: Sequence[str] | None = None) -> None:
    every_set = (*FIRST_SETS, *SECOND_SETS, WHOLE_KDDCUP)
    every_title = sorted({row.title for row in (*FIRST_ROWS, *SECOND_ROWS)})
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="the folder of data sets")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results and figure2.png")
    parser.add_argument("--sets", nargs="+", choices=every_set, default=every_set, metavar="NAME")
    parser.add_argument("--methods", nargs="+", choices=every_title, metavar="TITLE", help="default: all")
    parser.add_argument(
        "--splits",
        type=int,
        choices=range(1, 1001),
        metavar="N",
        help="default: 20, and fewer in the slowest cells",
    )
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):  # Idle BLAS threads would count as CPU time.
        results = {
            name: run_set(name, args.folder, args.out, args.splits, args.methods) for name in args.sets
        }
    print_tables("Table 1", FIRST_ROWS, quoted(PAPER_FIRST, FIRST_SETS), results, args.splits or SPLITS)
    print_tables("Table 2", SECOND_ROWS, quoted(PAPER_SECOND, SECOND_SETS), results, args.splits or SPLITS)
    if any(name in results for name in FIRST_SETS):
        draw_figure(results, args.out / "figure2.png")


if __name__ == "__main__":
    main()
