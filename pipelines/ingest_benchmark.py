"""Time `ingest` beside pandas parsing the same CSV, and the reading of one block.

    python -m pipelines.ingest_benchmark --rows 1000000

Both sides run in this process, on one core, and the times are CPU seconds: the best of three.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from dtmpm.jobs.ingest import ingest
from dtmpm.readers.options import TableOptions


def tables(n_rows: int) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    rng = np.random.default_rng(0)

    def words(count: int) -> np.ndarray:
        return np.array([f"value-{code}" for code in range(count)], object)[rng.integers(count, size=n_rows)]

    mixed = {f"n{size}": rng.integers(10**size, size=n_rows) for size in range(1, 7)}
    mixed |= {f"c{count}": words(count) for count in (2, 5, 6, 7, 9, 15, 31, 42)}
    yield "6 integers, 8 categories", mixed
    yield "the same, quoted", mixed
    yield "the same, with text ids", {"id": np.char.add("row-", np.arange(n_rows).astype(str)), **mixed}
    yield "30 decimals", {f"x{at}": rng.normal(size=n_rows).round(6) for at in range(30)}
    yield "123 zeros and ones", {f"x{at}": rng.integers(2, size=n_rows, dtype=np.int8) for at in range(123)}


def cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    n_rows = parser.parse_args().rows
    print("| Columns | CSV, MB | pandas, s | ingest, s | Ratio | Store, MB | Block | Its read, ms |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "table.csv"), Path(folder, "store")
        for name, columns in tables(n_rows):
            labels = np.where(np.arange(n_rows) < 20, np.arange(n_rows) % 2, np.nan)
            table = pa.table({**columns, "label": pa.array(labels, from_pandas=True)})
            csv.write_csv(
                table, path, csv.WriteOptions(quoting_style="needed" if "quoted" in name else "none")
            )
            options = TableOptions(label="label", id="id" if "id" in columns else None)
            run = partial(ingest, [str(path)], str(out), options, overwrite=True)
            parsing, ingesting = cpu_seconds(partial(pd.read_csv, path)), cpu_seconds(run)
            source = run().store.source()
            stored = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
            print(
                f"| {name} | {path.stat().st_size / 1e6:.0f} | {parsing:.2f} | {ingesting:.2f} "
                f"| {ingesting / parsing:.2f} | {stored / 1e6:.0f} | {source.sizes[0]:,} x {source.n_features} "
                f"| {1000 * cpu_seconds(source.parts[0].features):.0f} |"
            )


if __name__ == "__main__":
    main()
