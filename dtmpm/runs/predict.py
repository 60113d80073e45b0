"""The predict job: label any rows with the model of a run, in one pass, and say if they have drifted."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dtmpm import files
from dtmpm.data.dataset import Dataset, NamedPart
from dtmpm.data.encoding import Encoding
from dtmpm.data.inputs import RUN_STORE, Input, chosen_options, open_dataset, opened
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.errors import DriftError, InputError
from dtmpm.learners.methods import HINTS_METHOD
from dtmpm.learners.model import Model
from dtmpm.outputs import placing, require_apart, require_free
from dtmpm.runs.export import Amendments, tabulations
from dtmpm.runs.notes import write_notes
from dtmpm.runs.results import is_parquet, result_table, write_results
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run
from dtmpm.runs.watch import Glimpse, Scorer, drifts_in, profile_of
from dtmpm.runs.writer import RunWriter, writing_run
from dtmpm.trust.drift import Drift

# What a prediction's summary takes from the fit's. The rest, such as the error, is about other rows.
_INHERITED = (
    "features",
    "classes",
    "positive",
    "method",
    "reg",
    "rounds",
    "converged",
    "parameters",
    "seed",
    "versions",
)


class Prediction(NamedTuple):
    n_rows: int
    drifts: list[Drift]


def predict(
    run: Run,
    data: Input,
    out: str,
    table: TableOptions,
    *,
    save_run: str | None = None,
    fail_on_drift: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Prediction:
    """Any labels in `data` are ignored. `save_run` also keeps the result as a run, which can be audited."""
    is_parquet(out)
    if run.summary["method"] == HINTS_METHOD:
        raise InputError(f"{run.url} took hints as they are, and has no model. Fit it with --method auto.")
    inputs = [run.url, *run.sources, *data.urls]
    require_free(out, overwrite, inputs)
    encoding = run_encoding(run).with_model_at(table.embedding_model)
    table = replace(table, embedding_model=None)
    if encoding.embedding:
        encoding.embedding.load()  # A changed model is refused before any row is read.
    with placing(out), connect(workers, scheduler, size=data.size(), preload=[__name__]):
        watch = _Watch(run, fail_on_drift)
        if save_run is not None:
            require_apart(save_run, [*inputs, out])
            with placing(save_run), writing_run(save_run, overwrite=overwrite) as writer:
                saved = _save(watch, data, table, encoding, writer)
            return Prediction(
                write_results(out, *tabulations(saved, Amendments.none(saved)), "Exporting"), watch.drifts
            )
        with opened(data, table, out, encoding) as dataset:
            scorer, calls = _scorer(run.model, encoding, data, dataset)
            tabulate = partial(_tabulate, scorer, run.classes)
            return Prediction(write_results(out, tabulate, calls, "Predicting", watch.review), watch.drifts)


class _Watch:
    """Holds the new rows against the run's, before anything is put in place."""

    def __init__(self, run: Run, fails: bool) -> None:
        self.run, self.fails = run, fails
        self.drifts: list[Drift] = []

    def review(self, glimpses: Sequence[Glimpse]) -> None:
        self.drifts = drifts_in(self.run, glimpses)
        if self.fails and (harms := [drift.message for drift in self.drifts if drift.is_harmful]):
            raise DriftError(f"The new rows have drifted, so nothing was written. {' '.join(harms)}")


def _scorer(
    model: Model, encoding: Encoding, data: Input, dataset: Dataset
) -> tuple[Scorer, list[tuple[Any, ...]]]:
    source = dataset.source(encoding)
    if source.n_rows == 0:
        raise InputError(f"{data.urls[0]} has no rows.")
    places = zip(
        source.parts,
        range(len(source.parts)),
        accumulate(source.sizes, initial=0),
        source.sizes,
        strict=False,
    )
    return Scorer.of(model, encoding, source), [place for place in places if place[3]]


def _tabulate(
    scorer: Scorer, classes: Sequence[str], part: NamedPart, _: int, start: int, size: int
) -> tuple[pa.Table, Glimpse]:
    scores, glimpse = scorer.score(part, start, size)
    return result_table(scorer.model, classes, part.ids(), scorer.model.classes(scores), scores), glimpse


def _save(watch: _Watch, data: Input, table: TableOptions, encoding: Encoding, writer: RunWriter) -> Run:
    started, run = time.perf_counter(), watch.run
    require_visible(writer.marker)
    dataset = open_dataset(data, table, files.join(writer.folder, RUN_STORE), encoding)
    scorer, source = _scorer(run.model, encoding, data, dataset)[0], dataset.source(encoding)
    writer.begin({"data": dataset.identity, "options": {"predicted_by": run.fingerprint}})
    watch.review(list(source.scan(partial(scorer.store, writer.sink), "Predicting")))
    blocks = writer.blocks(source.sizes)
    summary = {
        **{name: run.summary[name] for name in _INHERITED},
        "predicted_by": run.url,
        "rows": scorer.n_rows,
        "labeled": 0,
        "labeled_counts": [0] * len(run.classes),
        "counts": np.sum([block["counts"] for block in blocks], axis=0).tolist(),
        "ratio": None,
        "passes": 1,
        "history": [],
        "seconds": round(time.perf_counter() - started, 3),
        "warnings": [drift.message for drift in watch.drifts if drift.is_harmful],
        "input": {"kind": data.kind, "urls": list(data.urls), "identity": dataset.identity},
        "options": {**run.summary["options"], "labels": [], "table": chosen_options(table)},
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    write_notes(writer.folder, profile_of(run), None)
    about = {name: value for name, value in run.model_file[1].items() if name != "origins"}
    about["encoding"] = encoding.to_json()
    content = {"summary": summary, "blocks": blocks, "tables": getattr(dataset, "sources", [])}
    return writer.commit(run.model, about, content)
