"""Time dtmpm beside the floor and its peers; write results.json and results.png."""

import argparse
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipelines.benchmarks.speed.contenders import OURS, PEERS
from pipelines.benchmarks.speed.data import prepare_inputs
from pipelines.benchmarks.speed.scale import race
from pipelines.benchmarks.speed.tables import audit_speed, ingest_speed, predict_speed

PARTS = ("scale", "predict", "audit", "ingest", "memory")


def main() -> None:
    import pandas as pd

    from pipelines.benchmarks.speed.plot import plot_ratios

    args = _parser().parse_args()
    args.out.mkdir(parents=True)
    results: dict[str, list[dict[str, Any]]] = {}
    for part, record in _records(args):
        print(part, json.dumps(record), flush=True)
        results.setdefault(part, []).append(record)
        (args.out / "results.json").write_text(json.dumps(results, indent=1))
    for part, records in results.items():
        table = pd.DataFrame(records).drop(columns="runs", errors="ignore")
        print(f"\n{part}\n{table.round(3).to_string(index=False)}")
    if "scale" in results:
        plot_ratios(results["scale"], args.out / "results.png")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m pipelines.benchmarks.speed", description=__doc__)
    parser.add_argument("data_folder", type=Path, help="holds the adult and kddcup files")
    parser.add_argument("--out", type=Path, required=True, help="a new folder, with 1 GB free a million rows")
    lists = {
        "--parts": PARTS,
        "--data": ("adult", "kddcup"),
        "--order": ("shuffled", "sorted"),
        "--methods": (*OURS, *PEERS),
    }
    for flag, choices in lists.items():
        parser.add_argument(flag, nargs="+", choices=choices, default=choices)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--columns", type=int, help="keep this many, those that vary most")
    parser.add_argument("--inputs", type=Path, help="keep the generated rows here, for later runs")
    parser.add_argument("--workers", nargs="+", type=int, default=[2, 1])
    parser.add_argument("--peer-rows", type=int, default=1_000_000, help="the most rows to give the peers")
    parser.add_argument("--csv-rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="of all but the peers")
    return parser


def _records(args: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    needs_rows = {"scale", "predict", "audit"} & {*args.parts}
    cases = itertools.product(args.rows, args.data, args.order) if needs_rows else ()
    for rows, name, order in cases:
        with tempfile.TemporaryDirectory(dir=args.out.absolute()) as folder:
            kept = args.inputs.absolute() if args.inputs else Path(folder)
            inputs = prepare_inputs(name, args.data_folder, rows, args.columns, order, kept)
            methods = [method for method in args.methods if method in OURS or rows <= args.peer_rows]
            for record in race(inputs, args.workers, methods, args.repeats) if "scale" in args.parts else ():
                yield "scale", {"rows": rows, "data": name, "order": order, **record}
            is_first = (name, order) == (args.data[0], args.order[0])
            if is_first and "predict" in args.parts:
                yield "predict", predict_speed(inputs)
            for record in audit_speed(inputs) if is_first and "audit" in args.parts else ():
                yield "audit", {"rows": rows, **record}
    for name in args.data if "ingest" in args.parts else ():
        with tempfile.TemporaryDirectory(dir=args.out.absolute()) as folder:
            yield "ingest", ingest_speed(name, args.data_folder, args.csv_rows, Path(folder))
    for name in args.data if "memory" in args.parts else ():
        from pipelines.benchmarks.speed.small import in_memory

        yield "memory", in_memory(name, args.data_folder)


if __name__ == "__main__":
    main()
