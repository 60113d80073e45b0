"""The export job: a run's labels, or those that changed since an earlier run, as one file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import Mask
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.errors import InputError
from dtmpm.learners.model import Model
from dtmpm.outputs import placing, require_free
from dtmpm.runs.results import is_parquet, result_table, write_results
from dtmpm.runs.run import Run, RunBlock

_ROW_COST = 64  # Writing a row is as much work as reading this many bytes of features.


def export(
    run: Run,
    out: str,
    *,
    since: Run | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Return the number of rows written."""
    is_parquet(out)
    runs = [run] if since is None else [run, since]
    require_free(out, overwrite, [*(each.url for each in runs), *run.sources])
    model = replace(run.model, maps=())  # Only its probabilities are needed.
    tabulate = partial(_tabulate, model, run.classes, None if since is None else since.classes)
    calls = [(block, [] if since is None else _overlapping(since, block)) for block in run.blocks]
    with placing(out), connect(workers, scheduler, size=_ROW_COST * run.summary["rows"], preload=[__name__]):
        require_visible(*(each.folder for each in runs))
        return write_results(out, tabulate, calls, "Exporting")


def _overlapping(run: Run, block: RunBlock) -> list[RunBlock]:
    stop = block.start + block.size
    return [other for other in run.blocks if other.start < stop and block.start < other.start + other.size]


def _tabulate(
    model: Model,
    classes: Sequence[str],
    earlier_classes: Sequence[str] | None,
    block: RunBlock,
    earlier: list[RunBlock],
) -> pa.Table:
    table = result_table(model, classes, block.ids(), block.labels(), block.scores())
    if earlier_classes is None:
        return table
    renumbered = np.array([classes.index(name) if name in classes else -1 for name in earlier_classes])
    return table.filter(_changed(block, earlier, renumbered))


def _changed(block: RunBlock, earlier: list[RunBlock], renumbered: np.ndarray) -> Mask:
    """Return which rows are new, or had another label. Appending keeps the earlier rows in place."""
    changed = np.ones(block.size, bool)
    labels, ids = block.labels(), block.ids()
    for other in earlier:
        start, stop = max(block.start, other.start), min(block.start + block.size, other.start + other.size)
        ours, theirs = (slice(start - each.start, stop - each.start) for each in (block, other))
        if not ids[ours].cast(pa.large_string()).equals(other.ids()[theirs].cast(pa.large_string())):
            raise InputError(
                f"--since needs both runs to have their common rows in the same order, but the ids of rows "
                f"{start:,} to {stop - 1:,} differ. Add new rows with `dtmpm ingest --append`, or export all."
            )
        changed[ours] = labels[ours] != renumbered[other.labels()[theirs]]
    return changed
