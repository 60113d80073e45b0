"""The info job: describe a store, a zarr group or a run, and check every chunk of it."""

from typing import Any

from dtmpm import files
from dtmpm.data.dataset import Dataset
from dtmpm.data.inputs import TABLES, Input, open_dataset
from dtmpm.data.store.tables import Store
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.runs.rows import fitted_input, run_input
from dtmpm.runs.run import Run, RunBlock, is_run, open_run

_RUN_ROW_BYTES = 10


def info(
    url: str, *, verify: bool = False, workers: int | None = None, scheduler: str | None = None
) -> dict[str, Any]:
    """Return a description whose "kind" is run, store or zarr. `verify` adds "verified_chunks"."""
    if is_run(url):
        run = open_run(url)
        checked = {"verified_chunks": _verify_run(run, workers, scheduler)} if verify else {}
        return {"kind": "run", **run.summary, **checked}
    data = Input.of([url])
    if data.kind == TABLES:
        problem = "is not a store or a run" if files.exists(url) else "does not exist"
        raise InputError(f"{url} {problem}. Give the --out of a `dtmpm ingest` or a `dtmpm fit`.")
    with connect(workers, scheduler, size=data.size() if verify else 0, preload=[__name__]):
        dataset = open_dataset(data)
        checked = {"verified_chunks": dataset.verify()} if verify else {}
        return {"kind": data.kind, **_describe(dataset), **checked}


def _describe(dataset: Dataset) -> dict[str, Any]:
    if isinstance(dataset, Store):
        return dataset.describe()
    source = dataset.source()
    return {
        "identity": dataset.identity,
        "rows": source.n_rows,
        "features": source.n_features,
        "labeled": source.n_labeled,
        "classes": dataset.classes,
        "labeled_counts": source.class_counts,
    }


def _verify_run(run: Run, workers: int | None, scheduler: str | None) -> int:
    """A run that was fitted on tables holds a store of them, which is checked too."""
    own_store = run_input(run) if fitted_input(run).is_copied else None
    size = _RUN_ROW_BYTES * run.summary["rows"] + (own_store.size() if own_store else 0)
    model_files = len([run.model])
    with connect(workers, scheduler, size=size, preload=[__name__]):
        require_visible(run.url)
        chunks = sum(run_tasks(RunBlock.verify, [(block,) for block in run.blocks], title="Verifying"))
        return model_files + chunks + (open_dataset(own_store).verify() if own_store else 0)
