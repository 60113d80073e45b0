"""Time `dtmpm fit` on a large store without hints, and with a hint for every row, in order and shuffled."""

import argparse
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

N_COLUMNS, N_LABELS, WRONG = 20, 200, 0.2


def write_inputs(folder: str, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    y, ids = rng.integers(2, size=n_rows), np.arange(n_rows)
    X = rng.normal(size=(n_rows, N_COLUMNS)).astype(np.float32)
    X[:, :4] += 1.2 * y[:, None]
    labels = np.where(ids < N_LABELS, y, np.nan)
    pd.DataFrame(X).add_prefix("x").assign(id=ids, label=labels).to_parquet(f"{folder}/rows.parquet")
    hints = pd.DataFrame({"id": ids, "label": y ^ (rng.random(n_rows) < WRONG)})
    hints.to_csv(f"{folder}/ordered.csv", index=False)
    hints.sample(frac=1, random_state=0).to_csv(f"{folder}/shuffled.csv", index=False)


def seconds(folder: str, command: str) -> float:
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "dtmpm", *command.split()], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    n_rows = parser.parse_args().rows
    with TemporaryDirectory() as folder:
        write_inputs(folder, n_rows)
        seconds(folder, "ingest rows.parquet --id id --label label --out store")
        for number, option in enumerate(["", "--hints ordered.csv", "--hints shuffled.csv"]):
            print(
                f"{option or 'no hints'}: {seconds(folder, f'fit store {option} --out {number}/run'):.1f} s"
            )


if __name__ == "__main__":
    main()
