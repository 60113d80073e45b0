"""Feed a finished project day by day: update, answer what is pending from the truth, and update again."""

import argparse
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from dtmpm import Project

DAY_ROWS, PLANTED_ROWS, PLANTED_FROM = 10_000, 100, 8
USUAL = ("normal", "smurf", "neptune")
ATTACKS = ("back", "ipsweep", "portsweep", "satan", "teardrop", "warezclient")


def kddcup(folder: Path) -> pd.DataFrame:
    frame = pd.read_csv(folder / "kddcup.data_10_percent.gz", header=None).add_prefix("c")
    return frame.assign(label=frame.pop("c41").str.rstrip("."))


def in_days(frame: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    frame = frame.reset_index(drop=True).rename_axis("key").reset_index()
    return [frame[start : start + size] for start in range(0, len(frame), size)]


def planted(table: pd.DataFrame, attack: str | None, n_days: int, seed: int) -> list[pd.DataFrame]:
    """The attack's rows take the place of usual ones."""
    rng, n_rows = np.random.default_rng(seed), n_days * DAY_ROWS
    usual = np.flatnonzero(table["label"].isin(USUAL))
    rows = rng.choice(usual, n_rows, replace=n_rows > len(usual)).reshape(n_days, DAY_ROWS)
    if attack:
        rare = rng.permutation(np.flatnonzero(table["label"] == attack))
        rows[PLANTED_FROM:, :PLANTED_ROWS] = rare[: (n_days - PLANTED_FROM) * PLANTED_ROWS].reshape(
            -1, PLANTED_ROWS
        )
    return in_days(table.iloc[rng.permuted(rows, axis=1).ravel()], DAY_ROWS)


class Feed:
    def __init__(self, folder: str, days: Sequence[pd.DataFrame], seed: int) -> None:
        self.days, self.truth = days, pd.concat(day["label"] for day in days)
        self.met: dict[str, int] = {}
        self.today = 0
        self.project = Project(folder, data=days[0].drop(columns="label"), id="key", seed=seed)
        self.project.finish(self.ask, seed=seed)

    def ask(self, rows: pd.DataFrame) -> pd.Series:
        self.met = dict.fromkeys(answers := self.truth[rows.index], self.today) | self.met
        return answers

    def nights(self) -> Iterator[dict[str, float]]:
        for day in self.days[1:]:
            self.today += 1
            rows, started = day.drop(columns="label"), time.process_time()
            first, pending = self.project.update(rows), self.project.pending()
            self.project.label(self.ask(pending))
            status = self.project.update()
            yield {
                "answers": len(pending),
                "refits": first["refitted"] + status["refitted"],
                "stands": status["stands"],
                "accepted": status["accepted"] / status["rows"],
                "seconds": time.process_time() - started,
            }

    def outcome(self, nights: pd.DataFrame, name: str | None = None) -> dict[str, float]:
        labels = self.project.export()
        is_right, is_later = labels["label"] == self.truth[labels.index], labels.index >= len(self.days[0])
        is_accepted = (labels["status"] == "accepted") & is_later
        return {
            "answers a day": nights["answers"].mean(),
            "most answers": nights["answers"].max(),
            "refits": nights["refits"].sum(),
            "days fallen": (~nights["stands"]).sum(),
            "accepted, %": 100 * is_accepted.sum() / is_later.sum(),
            "of them wrong, %": 100 * (1 - is_right[is_accepted].mean()),
            **(
                {
                    "met on day": self.met.get(name, np.nan),
                    "right, %": 100 * is_right[self.truth == name].mean(),
                }
                if name
                else {}
            ),
        }


def late_classes(feed: Feed, least: int = 200) -> dict[str, float]:
    """Return, for each class with so many rows in a day, how many days after that it was first met."""
    due: dict[str, int] = {}
    for number, day in enumerate(feed.days):
        due = (
            dict.fromkeys(day["label"].value_counts().loc[lambda counts: counts >= least].index, number) | due
        )
    return {name: feed.met.get(name, np.inf) - day for name, day in due.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("stream", choices=["planted", "kddcup", "electricity", "long"])
    parser.add_argument("--attacks", nargs="+", choices=ATTACKS, default=ATTACKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="show every night")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.stream == "electricity":
        streams = {None: in_days(pd.read_parquet(args.data / "tables" / "electricity.parquet"), 1_000)}
    elif args.stream == "planted":
        table = kddcup(args.data)
        streams = {attack: planted(table, attack, 15, args.seed) for attack in args.attacks}
    else:
        table = kddcup(args.data)
        streams = {
            None: planted(table, None, 104, args.seed) if args.stream == "long" else in_days(table, DAY_ROWS)
        }
    for name, days in streams.items():
        with TemporaryDirectory() as folder:
            feed = Feed(folder, days, args.seed)
            nights = pd.DataFrame(
                [night | {"bytes": _size(folder) if args.stream == "long" else 0} for night in feed.nights()]
            )
            if args.verbose:
                print(nights.round(3).to_string())
            print(
                name or args.stream,
                {k: round(float(v), 2) for k, v in feed.outcome(nights, name).items()},
                flush=True,
            )
        if args.stream == "kddcup":
            print("Days until met:", late_classes(feed))
        if args.stream == "long":
            early, late = nights[1:6].median(), nights[97:102].median()
            print(f"Nights 2 to 6: {early['seconds']:.2f} CPU s; 98 to 102: {late['seconds']:.2f} s")
            print("Bytes a row:", *(round(nights["bytes"][at] / (at + 2) / DAY_ROWS) for at in (9, 99)))


def _size(folder: str) -> int:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


if __name__ == "__main__":
    main()
