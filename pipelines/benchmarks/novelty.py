"""Whether a new class is asked about on the day it appears, and how many of its rows are held back."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dtmpm import Project
from dtmpm.core.arrays import UNLABELED, Ints, Mask, stack_rows
from dtmpm.data.inputs import open_dataset
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.source import ArrayPart, Block
from dtmpm.labeling.novel import Territory, atlas_over, sample_rate

DAY, QUESTIONS, FIRST_LABELS, AUDITED = 10_000, 8, 200, 50
COMMON = ("normal.", "smurf.", "neptune.")
ATTACKS = ("back.", "satan.", "warezclient.", "ipsweep.", "portsweep.", "teardrop.")  # Tuned on three.
SETS = ("tables/pendigits", "text/banking77", "tables/letter", "tables/optdigits", "text/bbc_news")  # On two.


class Feed:
    """Rows in the order of their arrival, encoded and charted as the first `n_first` suggest."""

    def __init__(self, frame: pd.DataFrame, n_first: int, folder: str) -> None:
        frame, options = frame.reset_index(drop=True), TableOptions(text=("text",) * ("text" in frame))
        self.truth = frame.pop("label").to_numpy(str)
        encoding = open_dataset(frame[:n_first], options, f"{folder}/first").encoding
        source = open_dataset(frame, options, f"{folder}/all").source(encoding)
        part = ArrayPart(
            stack_rows([each.features() for each in source.parts]), np.full(len(frame), UNLABELED)
        )
        self._source = replace(source, parts=[part], sizes=[len(frame)], in_memory=True)
        self._block, self._territory = Block(part, 0, 0, len(frame)), Territory(encoding, n_first, folder)

    def night(self, labeled: Ints, rows: Ints) -> tuple[Ints, Mask]:
        """Return the questions, and which of the rows are held."""
        atlas = atlas_over(self._territory, self._source, labeled)
        sighting = atlas.sighting(self._block, rows, sample_rate(len(rows)))
        questions = atlas.questions(sighting, QUESTIONS, rows[:0], self._source)
        return questions.rows, atlas.is_held(questions, self._block, rows)

    def trials(self, labeled: Ints, day: Ints) -> Iterator[dict]:
        """Add each class that comes after the `day` to it in turn."""
        asked, held = self.night(labeled, day)
        ordinary = {"questions, ordinary day": len(asked), "held, ordinary day": 100 * held.mean()}
        later = np.arange(day[-1] + 1, len(self.truth))
        for name in np.unique(self.truth[later]):
            new = later[self.truth[later] == name]
            asked, held = self.night(labeled, np.append(day, new))
            found = {"asked about": 100 * np.isin(asked, new).any(), "held": 100 * held[len(day) :].mean()}
            yield {"class": name, **found, **ordinary}


def days(feed: Feed, count: int, rng: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
    """Yield each day's rows, and all that are labelled by its end: its questions and a random audit."""
    labeled = np.sort(rng.choice(DAY, FIRST_LABELS, replace=False))
    yield np.arange(DAY), labeled
    for start in range(DAY, count * DAY, DAY):
        rows = np.arange(start, min(start + DAY, len(feed.truth)))
        asked, held = feed.night(labeled, rows)
        labeled = np.union1d(labeled, np.append(asked, rng.permutation(rows[~held])[:AUDITED]))
        yield rows, labeled


def planted(kddcup: pd.DataFrame, seed: int) -> list[dict]:
    rng = np.random.default_rng(seed)
    parts = [kddcup[kddcup["label"].isin(COMMON)].sample(9 * DAY, random_state=rng)]
    parts += [kddcup[kddcup["label"] == name].sample(DAY // 100, random_state=rng) for name in ATTACKS]
    with TemporaryDirectory() as folder:
        feed = Feed(pd.concat(parts), DAY, folder)
        *_, (_, labeled) = days(feed, 8, rng)
        return [
            {**each, "data": f"kddcup, {each['class']}"}
            for each in feed.trials(labeled, np.arange(8 * DAY, 9 * DAY))
        ]


def left_out(data: Path, name: str, seed: int) -> list[dict]:
    """Half the rows come first, with up to 500 labels. The other half bring 1% of a class, or 20 rows."""
    rng = np.random.default_rng(seed)
    frame = pd.read_parquet(data / f"{name}.parquet").sample(frac=1, random_state=rng)
    classes = frame["label"].unique()
    is_new = frame["label"].isin(rng.choice(classes, min(len(classes) // 3, 4), replace=False))
    old, half = frame[~is_new], (~is_new).sum() // 2
    with TemporaryDirectory() as folder:
        feed = Feed(pd.concat([old, frame[is_new].groupby("label").head(max(half // 100, 20))]), half, folder)
        trials = feed.trials(np.arange(min(half // 3, 500)), np.arange(half, len(old)))
        return [{**each, "data": name} for each in trials]


def in_file_order(kddcup: pd.DataFrame, seed: int) -> pd.Series:
    """Return how many days after its first with 200 rows each class is met. It may be met before."""
    due, met = {}, {}
    with TemporaryDirectory() as folder:
        feed = Feed(kddcup, DAY, folder)
        for day, (rows, labeled) in enumerate(
            days(feed, -(-len(kddcup) // DAY), np.random.default_rng(seed))
        ):
            names, counts = np.unique(feed.truth[rows], return_counts=True)
            due = dict.fromkeys(names[counts >= 200], day) | due
            met = dict.fromkeys(feed.truth[labeled], day) | met
    print(f"File order: {len(met)} of {len(set(feed.truth))} classes met with {len(labeled):,} labels")
    return pd.Series({name: met.get(name, np.inf) - day for name, day in due.items()})


def classes_found(kddcup: pd.DataFrame, seed: int, novel: bool) -> int:
    """Count the classes after random labels and five rounds of 20 suggestions, over all the rows."""
    truth = kddcup["label"]
    with TemporaryDirectory() as folder:
        project = Project(folder, kddcup.drop(columns="label"))
        project.label(truth.sample(FIRST_LABELS, random_state=seed))
        for _ in range(5):
            project.label(truth[project.suggest(20, novel=novel).index])
        return project.labels["label"].nunique()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(arguments)
    kddcup = pd.read_csv(options.data / "kddcup.data_10_percent.gz", header=None).add_prefix("c")
    kddcup, seeds = kddcup.rename(columns={"c41": "label"}), range(options.seeds)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        trials = [each for seed in seeds for each in planted(kddcup, seed)]
        trials += [each for name in SETS for seed in seeds for each in left_out(options.data, name, seed)]
        by_data = pd.DataFrame(trials).drop(columns="class").groupby("data", sort=False)
        worst = {
            "least held": by_data["held"].min(),
            "most held, ordinary day": by_data["held, ordinary day"].max(),
        }
        print(by_data.mean().assign(**worst).round(1).to_string())
        print(pd.DataFrame({seed: in_file_order(kddcup, seed) for seed in seeds}).to_string())
        for novel in (False, True):
            print(f"Classes found with {novel=}:", [classes_found(kddcup, seed, novel) for seed in seeds])


if __name__ == "__main__":
    main()
