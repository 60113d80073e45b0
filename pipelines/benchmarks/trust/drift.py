"""Fit on a random half of each data set, and predict the other half: as it is, and with one change each."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from dtmpm.data.encoding import CATEGORY, NUMBER
from dtmpm.data.inputs import Input
from dtmpm.data.readers.options import TableOptions
from dtmpm.runs.predict import predict
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run
from dtmpm.trust.drift import Drift
from pipelines.benchmarks.trust.runs import fitted, parser_for, random_labels, tables

N_LABELS, MOST_ROWS, SMALL_BATCH = 200, 6_000, 100


def drifts(run: Run, table: pd.DataFrame) -> list[Drift]:
    with TemporaryDirectory() as folder:
        table.drop(columns="label").to_parquet(path := Path(folder) / "new.parquet", index=False)
        return predict(run, Input.of([str(path)]), f"{folder}/out.parquet", TableOptions()).drifts


def changes(
    run: Run, table: pd.DataFrame, rng: np.random.Generator
) -> Iterator[tuple[str, str | None, pd.DataFrame]]:
    """Yield each change, the column to be named, and the changed table. Columns are picked at random."""
    used = [column for column in run_encoding(run).columns if column.width]
    if numbers := [c.name for c in used if c.kind == NUMBER and table[c.name].nunique() > 2]:
        for change, factor, offset in (
            ("units x 60", 60, 0),
            ("units x 2.54", 2.54, 0),
            ("units x 1.8 + 32", 1.8, 32),
        ):
            name = str(rng.choice(numbers))
            yield change, name, table.assign(**{name: table[name].astype(float) * factor + offset})
    name = str(rng.choice([column.name for column in used]))
    yield "blank column", name, table.assign(**{name: pd.Series(None, table.index, "string")})
    if categories := [column.name for column in used if column.kind == CATEGORY]:
        name = str(rng.choice(categories))
        values = table[name].astype("string")
        old = values.dropna().sample(random_state=rng).iloc[0]
        yield "renamed category", name, table.assign(**{name: values.replace(old, f"{old} (new)")})
    is_commonest = table["label"] == table["label"].mode()[0]
    yield "class shares", None, table[~is_commonest | (rng.random(len(table)) < 0.25)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--splits", type=int, default=1, help="for each data set")
    args, results = parser.parse_args(), []
    for name, whole in tables(args):
        for seed in range(args.splits):
            table = whole.sample(min(len(whole), MOST_ROWS), random_state=seed)
            old, new = (half.reset_index(drop=True) for half in (table[::2], table[1::2]))
            run = fitted(old, random_labels(old, N_LABELS), args.cache / f"{name}-half-{seed}")
            for change, clean in (("clean half", new), ("clean batch", new[:SMALL_BATCH])):
                found = drifts(run, clean)
                results.append((name, change, bool(found), " ".join(drift.message for drift in found)))
            for change, column, changed in (
                changes(run, new, np.random.default_rng(seed)) if seed == 0 else ()
            ):
                results.append(
                    (name, change, column in [drift.column for drift in drifts(run, changed)], column)
                )
    outcomes = pd.DataFrame(results, columns=["set", "change", "warned", "about"])
    print(outcomes.groupby("change", sort=False)["warned"].agg(["sum", "count"]).to_string())
    print("Missed, and false alarms:")
    for outcome in outcomes[outcomes["warned"] == outcomes["change"].str.startswith("clean")].itertuples():
        print(outcome.set, outcome.change, outcome.about, sep=" | ")


if __name__ == "__main__":
    main()
