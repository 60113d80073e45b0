"""The predict job: label any rows with the model of a run, in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from dtmpm.data.dataset import NamedPart
from dtmpm.data.inputs import Input, opened
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import require_finite
from dtmpm.errors import InputError
from dtmpm.learners.model import Model
from dtmpm.learners.scoring import embed_needed, read_scores
from dtmpm.outputs import placing, require_free
from dtmpm.runs.results import is_parquet, result_table, write_results
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run


def predict(
    run: Run,
    data: Input,
    out: str,
    table: TableOptions,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Return the number of rows written. Any labels in `data` are ignored."""
    is_parquet(out)
    require_free(out, overwrite, [run.url, *run.sources, *data.urls])
    encoding = run_encoding(run).with_model_at(table.embedding_model)
    table = replace(table, embedding_model=None)
    if encoding.embedding:
        encoding.embedding.load()  # A changed model is refused before any row is read.
    with (
        placing(out),
        connect(workers, scheduler, size=data.size(), preload=[__name__]),
        opened(data, table, out, encoding) as dataset,
    ):
        source = dataset.source(encoding)
        starts = accumulate(source.sizes, initial=0)
        calls = [call for call in zip(source.parts, starts, source.sizes, strict=False) if call[2]]
        if not calls:
            raise InputError(f"{data.urls[0]} has no rows.")
        embed_needed(source, run.model)
        return write_results(out, partial(_tabulate, run.model, run.classes), calls, "Predicting")


def _tabulate(model: Model, classes: Sequence[str], part: NamedPart, start: int, size: int) -> pa.Table:
    with np.errstate(invalid="ignore", over="ignore"):
        scores = read_scores(model, part.features)
    require_finite(scores, np.arange(start, start + size))
    return result_table(model, classes, part.ids(), model.classes(scores), scores)
