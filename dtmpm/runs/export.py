"""The export job: a run's labels, or those that changed since an earlier run, as one file."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.data.store.tables import Store
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.errors import InputError
from dtmpm.learners.model import Model
from dtmpm.outputs import placing, require_free
from dtmpm.runs.changes import Changes, changed_rows
from dtmpm.runs.confidence import Ranked, scores_only
from dtmpm.runs.results import is_parquet, named, result_table, write_results
from dtmpm.runs.rows import pass_bytes, reopen
from dtmpm.runs.run import Run, RunBlock

EXTRAS = ("source", "probabilities", "columns")
STATUSES = ("given", "audited", "accepted", "review")
_GIVEN, _AUDITED, _ACCEPTED, _REVIEW = range(len(STATUSES))

_ROW_COST = 64  # Writing a row is as much work as reading this many bytes of features.


class Verdicts(NamedTuple):
    """What a certificate says of a run's rows. Those placed before `cut` are accepted.

    An auditor saw the increasing `row_numbers` and gave them `labels`, or UNLABELED. These count in
    `classes`: the run's, and after them any that only the auditor knows.
    """

    run: str
    cut: int
    row_numbers: Ints
    labels: Ints
    classes: tuple[str, ...]


def export(
    run: Run,
    out: str,
    *,
    since: Run | None = None,
    verdicts: Verdicts | None = None,
    extras: Collection[str] = (),
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Return the number of rows written."""
    is_parquet(out)
    runs = [run] if since is None else [run, since]
    require_free(out, overwrite, [url for each in runs for url in (each.url, *each.sources)])
    size = _ROW_COST * run.summary["rows"] + (pass_bytes(run) if "columns" in extras else 0)
    with placing(out), connect(workers, scheduler, size=size, preload=[__name__]):
        require_visible(*(each.folder for each in runs))
        tabulate, calls = tabulations(run, verdicts, extras)
        if since is not None:
            tabulate = partial(_tabulate_changes, tabulate)
            calls = list(zip(run.blocks, changed_rows(run, since), strict=True))
        return write_results(out, tabulate, calls, "Exporting")


def tabulations(
    run: Run, verdicts: Verdicts | None = None, extras: Collection[str] = ()
) -> tuple[Callable[..., pa.Table], list[tuple[Any, ...]]]:
    """Return a function and its calls, each of which gives the table of one block. They can be pickled."""
    if unknown := sorted(set(extras) - set(EXTRAS)):
        raise InputError(f"An export can add {', '.join(EXTRAS)}, but not {quoted(unknown[0])}.")
    if verdicts is not None and verdicts.run != run.fingerprint:
        raise InputError(f"The certificate is for another run than {run.url}, which needs its own audit.")
    originals: Callable[[Ints], pa.Table] | None = None
    if "columns" in extras:
        dataset = reopen(run)[0]
        originals = (
            partial(dataset.originals, abridged=False) if isinstance(dataset, Store) else dataset.originals
        )
    tabulate = _Tabulator(scores_only(run.model), run.classes, verdicts, frozenset(extras), originals)
    return tabulate, [(block,) for block in run.blocks]


@dataclass(frozen=True, eq=False)
class _Tabulator:
    model: Model
    classes: Sequence[str]
    verdicts: Verdicts | None
    extras: frozenset[str]
    originals: Callable[[Ints], pa.Table] | None

    def __call__(self, block: RunBlock) -> pa.Table:
        scores = block.scores()
        if self.verdicts is None:
            table = result_table(self.model, self.classes, block.ids(), block.labels(), scores)
            is_given = block.given() if "source" in self.extras else None
        else:
            table, is_given = self._certified(self.verdicts, block, scores)
        if is_given is not None and "source" in self.extras:
            table = table.append_column("source", named(is_given, ["predicted", "given"]))
        if "probabilities" in self.extras:
            for name, column in zip(self.classes, self.model.probabilities(scores).T, strict=True):
                table = table.append_column(f"probability_{name}", pa.array(column))
        if self.originals is not None:
            table = _beside(table, self.originals(np.arange(block.start, block.start + block.size)))
        return table

    def _certified(self, verdicts: Verdicts, block: RunBlock, scores: Floats) -> tuple[pa.Table, Mask]:
        """Return the table with the auditor's labels and the statuses, and which labels are a person's."""
        predicted = block.labels()
        places = Ranked.of(
            self.model, np.arange(block.start, block.start + block.size), predicted, scores
        ).places
        status = np.where(block.given(), _GIVEN, np.where(places < verdicts.cut, _ACCEPTED, _REVIEW))
        inside = slice(*np.searchsorted(verdicts.row_numbers, [block.start, block.start + block.size]))
        rows, answers = verdicts.row_numbers[inside] - block.start, verdicts.labels[inside]
        status[rows] = np.where(answers == UNLABELED, _REVIEW, _AUDITED)
        labels = predicted.astype(np.int32)
        labels[rows] = np.where(answers == UNLABELED, predicted[rows], answers)
        is_known = labels < len(self.classes)
        table = result_table(self.model, self.classes, block.ids(), np.where(is_known, labels, 0), scores)
        figures = {name: pc.if_else(is_known, table[name], None) for name in ("score", "probability")}
        columns = {"id": table["id"], "label": named(labels, verdicts.classes), **figures}
        return pa.table({**columns, "status": named(status, STATUSES)}), status <= _AUDITED


def _beside(table: pa.Table, originals: pa.Table) -> pa.Table:
    """Add the original columns, under other names where the table has theirs already."""
    names = list(table.column_names)
    taken = set(map(name_key, names))
    for name in originals.column_names:
        while name_key(name) in taken:
            name = f"{name} (original)"
        names.append(name)
        taken.add(name_key(name))
    return pa.table([*table.columns, *originals.columns], names=names)


def _tabulate_changes(
    tabulate: Callable[[RunBlock], pa.Table], block: RunBlock, changes: Changes
) -> pa.Table:
    return tabulate(block).filter(changes.mask)
