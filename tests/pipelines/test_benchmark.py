import json
import subprocess
import sys
from pathlib import Path


def test_one_command_times_every_part_and_draws_the_plot(data_dir, tmp_path):
    options = "--rows 3000 --csv-rows 5000 --data adult --order sorted --repeats 1"
    methods = ["tmpm", "tmpm-zarr", "psi", "auto", "plain-dask", "self-training"]
    command = [sys.executable, "-m", "pipelines.benchmarks.speed", data_dir, "--out", tmp_path / "out"]
    subprocess.run(
        [*command, *options.split(), "--methods", *methods], cwd=Path(__file__).parents[2], check=True
    )
    results = json.loads((tmp_path / "out/results.json").read_text())
    runs = {(run["workers"], run["method"]): run for run in results["scale"]}
    assert runs.keys() == {(workers, method) for workers in (1, 2) for method in ["floor", *methods]}
    ours, plain = runs[2, "tmpm"], runs[2, "plain-dask"]
    # Ours also tries other starts. Calling every row negative errs on 24%.
    assert ours["error"] - 0.002 < plain["error"] < 0.225
    assert ours["passes"] == 2 < plain["passes"]
    assert [runs[1, method]["error"] for method in methods[:4]] == [runs[2, m]["error"] for m in methods[:4]]
    assert 0 < ours["waiting_seconds"] < ours["seconds"]
    assert results.keys() == {"scale", "predict", "audit", "ingest", "memory"}
    assert (tmp_path / "out/results.png").read_bytes().startswith(b"\x89PNG")


def test_the_quick_benchmark_marks_the_figures_that_miss_their_targets(data_dir):
    command = [sys.executable, "-m", "pipelines.benchmarks.speed.quick", data_dir, "--rows", "3000"]
    output = subprocess.check_output([*command, "--parts", "fits"], cwd=Path(__file__).parents[2], text=True)
    figures = [line[66:].split() for line in output.splitlines()[1:-1]]
    assert len(figures) == 21
    assert all(
        (float(value) > float(most)) == bool(mark)
        for value, most, *mark in figures
        if float(value) != float(most)
    )
