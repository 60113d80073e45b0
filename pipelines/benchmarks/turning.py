"""Run real updates on feeds that turn bad unseen, and hold every night's statement against the truth.

After some good nights, a share of the rows has the other class, and no column shows which. Answers come
late, and now and then an earlier row changes.
"""

import argparse
import warnings
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtmpm import Project

DAY_ROWS, GOOD_ERROR, LATE_SHARE, CHANGE_SHARE = 1_000, 0.005, 0.25, 0.1


class Course(NamedTuple):
    """What some night of a run showed, the first bad night that fell, and the accepted rows at the end."""

    was_false: bool
    broke_bound: bool
    fell_after: float
    accepted: int
    wrong: int


def day(rng: np.random.Generator, number: int, error: float) -> tuple[pd.DataFrame, pd.Series]:
    keys, sides = number * DAY_ROWS + np.arange(DAY_ROWS), rng.integers(2, size=DAY_ROWS)
    rows = pd.DataFrame({"key": keys, "x": rng.normal(8 * sides), "y": rng.normal(size=DAY_ROWS)})
    return rows, pd.Series(np.where(sides != (rng.random(DAY_ROWS) < error), "yes", "no"), keys)


def course(seed: int, error: float, n_good: int, n_bad: int, scope: str = "accepted") -> Course:
    rng = np.random.default_rng(seed)
    rows, truth = day(rng, 0, GOOD_ERROR)
    was_false, broke_bound, fell_after = False, False, np.inf
    with TemporaryDirectory() as folder:
        project = Project(folder, data=rows, id="key", seed=seed)
        project.finish(lambda asked: truth[asked.index], scope=scope, seed=seed)
        for night in range(1, n_good + n_bad + 1):
            earlier, (rows, classes) = rows, day(rng, night, error if night > n_good else GOOD_ERROR)
            changed = earlier[: int(rng.random() < CHANGE_SHARE)].assign(y=lambda old: old["y"] + 1)
            truth = pd.concat([truth, classes])
            if rng.random() > LATE_SHARE:
                project.label(truth[project.pending().index])
            status, labels = project.update(pd.concat([changed, rows])), project.export()
            accepted = labels["label"][labels["status"] == "accepted"]
            n_wrong = int((accepted != truth[accepted.index]).sum())
            was_false |= n_wrong > status["max_error"] * status["rows" if scope == "table" else "accepted"]
            broke_bound |= n_wrong > round((status["accepted_error_bound"] or 0) * status["accepted"])
            if night > n_good and not status["stands"]:
                fell_after = min(fell_after, night - n_good)
    return Course(was_false, broke_bound, fell_after, len(accepted), n_wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6, help="for each error")
    parser.add_argument("--errors", type=float, nargs="+", default=[0.06, 0.1, 0.2])
    parser.add_argument("--scope", choices=["table", "accepted"], default="table")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for at, error in enumerate(args.errors):
        seeds = range(at * args.runs, (at + 1) * args.runs)
        runs = pd.DataFrame([course(seed, error, 7, 8, args.scope) for seed in seeds])
        shares, fell = runs["wrong"] / runs["accepted"], runs["fell_after"]
        print(
            f"{error:.0%} wrong, {args.runs} runs: a false statement in {runs['was_false'].sum()}, the bound "
            f"broken in {runs['broke_bound'].sum()}; fell in {np.isfinite(fell).sum()}, on bad night "
            f"{fell.median():g} (median) and {fell.max():g} (latest); {runs['accepted'].mean():,.0f} rows "
            f"accepted, {shares.mean():.1%} of them wrong (worst {shares.max():.1%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
