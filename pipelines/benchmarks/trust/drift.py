"""Does `predict --fail-on-drift` fail when the error rises, and only then?

Each set is fitted on a random half. The other is predicted as it is, and with one change at a time.
With --feed, kddcup comes in days of 10,000 rows.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from dtmpm.data.encoding import CATEGORY, NUMBER, TEXT
from dtmpm.data.inputs import Input
from dtmpm.data.readers.options import TableOptions
from dtmpm.runs.predict import predict
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run
from pipelines.benchmarks.trust.runs import fitted, parser_for, random_labels, tables

N_LABELS, MOST_ROWS, SMALL_BATCH, DAY = 200, 6_000, 100, 10_000
HARMFUL, HARMLESS = 2, 0.5  # Rises in error, in points.


def outcome(run: Run, table: pd.DataFrame) -> tuple[float, list[str | None]]:
    """Return the true error in %, and the columns that fail the rows."""
    with TemporaryDirectory() as folder:
        table.drop(columns="label").to_parquet(path := Path(folder) / "new.parquet", index=False)
        drifts = predict(run, Input.of([str(path)]), out := f"{folder}/out.parquet", TableOptions()).drifts
        labels = pd.read_parquet(out)["label"].astype(str).to_numpy()
    error = 100 * np.mean(labels != table["label"].astype(str).to_numpy())
    return error, [drift.column for drift in drifts if drift.is_harmful]


def changes(
    run: Run, table: pd.DataFrame, foreign: pd.Series, rng: np.random.Generator
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each change, its column and the changed table: for the weightiest column, and for another."""
    used = [column for column in run_encoding(run).columns if column.width]
    leading = [each["name"].split("=")[0] for each in run.summary["leading_features"]]

    def picked(names: list[str]) -> list[str]:
        first = [name for name in leading if name in names][:1]
        others = [name for name in names if name not in first]
        return first + ([str(rng.choice(others))] if others else [])

    for change, factor, offset in (("x 60", 60, 0), ("x 2.54", 2.54, 0), ("x 1.8 + 32", 1.8, 32)):
        for name in picked([c.name for c in used if c.kind == NUMBER and table[c.name].nunique() > 2]):
            yield change, name, table.assign(**{name: table[name].astype(float) * factor + offset})
    for name in picked([column.name for column in used]):
        yield "blank column", name, table.assign(**{name: pd.Series(None, table.index, "string")})
    for name in picked([column.name for column in used if column.kind == CATEGORY]):
        values = table[name].astype("string")
        old = values.dropna().sample(random_state=rng).iloc[0]
        yield "renamed category", name, table.assign(**{name: values.replace(old, f"{old} (new)")})
    for name in picked([column.name for column in used if column.kind == TEXT]):
        others = foreign.sample(len(table), replace=True, random_state=rng).to_numpy()
        yield "a fifth foreign", name, table.assign(**{name: table[name].where(table.index % 5 > 0, others)})


def mixes(table: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "small batch", table[:SMALL_BATCH]
    is_commonest = table["label"] == table["label"].mode()[0]
    yield "class shares", table[~is_commonest | (rng.random(len(table)) < 0.25)]
    yield "commonest class gone", table[~is_commonest]


def measure(name: str, whole: pd.DataFrame, data: Path, cache: Path) -> Iterator[tuple[object, ...]]:
    table, rng = whole.sample(min(len(whole), MOST_ROWS), random_state=0), np.random.default_rng(0)
    old, new = (half.reset_index(drop=True) for half in (table[::2], table[1::2]))
    run = fitted(old, random_labels(old, N_LABELS), cache / f"{name}-half")
    error, failed = outcome(run, new)
    yield name, "none", None, np.nan, failed
    for change, mixed in mixes(new, rng):
        yield name, change, None, np.nan, outcome(run, mixed)[1]
    language = "ag_news" if name == "germeval_de" else "germeval_de"
    foreign = pd.read_parquet(data / "text" / f"{language}.parquet")["text"]
    for change, column, changed in changes(run, new, foreign, rng):
        error_now, failed = outcome(run, changed)
        yield name, change, column, error_now - error, failed


def feed(data: Path, cache: Path) -> None:
    table = pd.read_csv(data / "kddcup.data_10_percent.gz", header=None).add_prefix("c")
    table = table.rename(columns={"c41": "label"})
    shuffled = table.sample(frac=1, random_state=0)
    for title, fit_name, first, rest in (
        ("Random days", "random", shuffled[:DAY], shuffled[DAY : 11 * DAY]),
        ("File order, fitted on a random day", "random", shuffled[:DAY], table.drop(shuffled.index[:DAY])),
        ("File order, fitted on the first day", "first", table[:DAY], table[DAY:]),
    ):
        first = first.reset_index(drop=True)
        run = fitted(first, random_labels(first, N_LABELS), cache / f"kddcup-{fit_name}")
        days = [outcome(run, rest[start : start + DAY]) for start in range(0, len(rest), DAY)]
        print(title)
        for verdict in (True, False):
            errors = sorted(round(float(error), 1) for error, failed in days if bool(failed) == verdict)
            print(f"  {len(errors)} days {'fail' if verdict else 'pass'}, with errors in % of", *errors)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--feed", action="store_true", help="kddcup by days, in place of the tables")
    if (args := parser.parse_args()).feed:
        return feed(args.data, args.cache)
    results = [row for name, whole in tables(args) for row in measure(name, whole, args.data, args.cache)]
    outcomes = pd.DataFrame(results, columns=["set", "change", "column", "rise", "named"])
    outcomes["failed"] = outcomes["named"].map(bool)
    bands = pd.cut(
        outcomes["rise"], [-100, HARMLESS, HARMFUL, 100], labels=["harmless", "between", "harmful"]
    )
    outcomes["truth"] = bands.astype(object).fillna("no column changed")
    for keys in (["truth", "change"], ["truth"]):
        print(outcomes.groupby(keys)["failed"].agg(["sum", "count"]).to_string())
    print("Missed, and false alarms:")
    is_wrong = (outcomes["failed"] != (outcomes["truth"] == "harmful")) & (outcomes["truth"] != "between")
    return print(outcomes[is_wrong].round(1).to_string())


if __name__ == "__main__":
    main()
