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
from dtmpm.engine.source import within
from dtmpm.errors import InputError
from dtmpm.learners.model import Model
from dtmpm.outputs import placing, require_free
from dtmpm.runs.changes import ChangedRows, changed_rows
from dtmpm.runs.copies import CopiedAnswers
from dtmpm.runs.results import is_parquet, named, result_table, write_results
from dtmpm.runs.rows import pass_bytes, reopen
from dtmpm.runs.run import Run, RunBlock, scores_only
from dtmpm.trust.ranking import Ranked

EXTRAS = ("source", "probabilities", "columns")
STATUSES = ("given", "audited", "accepted", "review")
_GIVEN, _AUDITED, _ACCEPTED, _REVIEW = range(len(STATUSES))

_ROW_COST = 64  # Writing a row is as much work as reading this many bytes of features.


class Acceptance(NamedTuple):
    """The rows placed before `cut` are accepted and, with `earlier`, those that were certified before."""

    cut: int
    earlier: bool

    def of(self, model: Model, block: RunBlock) -> Mask:
        if not self.cut:
            return block.is_certified() & self.earlier
        rows = np.arange(block.start, block.start + block.size)
        places = Ranked.of(rows, block.labels(), model.probabilities(block.scores())).places
        is_open = ~(block.given() | block.is_unpredicted())
        return ((places < self.cut) & is_open) | (block.is_certified() & self.earlier)


class Amendments(NamedTuple):
    """What has been said of a run since its fit. `names` are its classes' now, followed by any new ones.

    People gave the increasing `row_numbers` their `labels`, which are UNLABELED where an answer is missing
    or was taken back. With an `acceptance`, every row gets a status. Rows for review that are `copies` of
    answered ones take the answer, and stay for review.
    """

    names: Sequence[str]
    row_numbers: Ints
    labels: Ints
    is_audited: Mask
    acceptance: Acceptance | None
    copies: CopiedAnswers | None = None

    @classmethod
    def none(cls, run: Run) -> "Amendments":
        return cls(run.classes, np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, bool), None)

    def within(self, block: RunBlock) -> "Amendments":
        inside = within(self.row_numbers, block.start, block.size)
        rows = self.row_numbers[inside] - block.start
        return self._replace(
            row_numbers=rows,
            labels=self.labels[inside],
            is_audited=self.is_audited[inside],
            copies=self.copies and self.copies.within(block),
        )

    def applied(self, model: Model, block: RunBlock, scores: Floats) -> tuple[Ints, Ints]:
        """Return each row's label and status in the block that these are `within`. A person's answer wins."""
        _, rows, answers, is_audited, acceptance, copies = self
        labels, is_given = block.labels().astype(np.int32), block.given()
        status = np.full(block.size, _REVIEW, np.int8)
        if acceptance:
            status[acceptance.of(model, block)] = _ACCEPTED
        status[is_given] = _GIVEN
        kinds = np.where(is_audited & ~is_given[rows], _AUDITED, _GIVEN)
        status[rows] = np.where(answers == UNLABELED, _REVIEW, kinds)
        labels[rows] = model.classes(scores[rows], answers)
        if copies:
            copied, taken = copies.among(block, np.flatnonzero(status == _REVIEW), scores)
            labels[copied] = taken
        return labels, status


def export(
    run: Run,
    amendments: Amendments,
    out: str,
    *,
    since: Run | None = None,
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
        tabulate, calls = tabulations(run, amendments, extras)
        if since is not None:
            tabulate = partial(_tabulate_changes, tabulate, scores_only(run.model))
            calls = [(*call, changes) for call, changes in zip(calls, changed_rows(run, since), strict=True)]
        return write_results(out, tabulate, calls, "Exporting")


def tabulations(
    run: Run, amendments: Amendments, extras: Collection[str] = ()
) -> tuple[Callable[..., pa.Table], list[tuple[Any, ...]]]:
    """Return a function and its calls, each of which gives the table of one block. They can be pickled."""
    if unknown := sorted(set(extras) - set(EXTRAS)):
        raise InputError(f"An export can add {', '.join(EXTRAS)}, but not {quoted(unknown[0])}.")
    originals: Callable[[Ints], pa.Table] | None = None
    if "columns" in extras:
        dataset = reopen(run)[0]
        originals = (
            partial(dataset.originals, abridged=False) if isinstance(dataset, Store) else dataset.originals
        )
    tabulate = _Tabulator(scores_only(run.model), frozenset(extras), originals)
    return tabulate, [(block, amendments.within(block)) for block in run.blocks]


@dataclass(frozen=True, eq=False)
class _Tabulator:
    model: Model
    extras: frozenset[str]
    originals: Callable[[Ints], pa.Table] | None

    def __call__(self, block: RunBlock, amendments: Amendments) -> pa.Table:
        scores, names = block.scores(), amendments.names
        labels, status = amendments.applied(self.model, block, scores)
        is_known = labels < (2 if scores.ndim == 1 else scores.shape[1])
        table = result_table(self.model, names, block.ids(), np.where(is_known, labels, 0), scores)
        if not is_known.all():  # The model has no score for a class that only a person knows.
            figures = {name: pc.if_else(is_known, table[name], None) for name in ("score", "probability")}
            table = pa.table({"id": table["id"], "label": named(labels, names), **figures})
        if amendments.acceptance:
            table = table.append_column("status", named(status, STATUSES))
        if "source" in self.extras:
            table = table.append_column("source", named(status <= _AUDITED, ["predicted", "given"]))
        if "probabilities" in self.extras:
            totals: dict[str, Floats] = {}
            for name, column in zip(names, self.model.probabilities(scores).T, strict=False):
                totals[name] = totals.get(name, 0) + column
            for name, column in totals.items():
                table = table.append_column(f"probability_{name}", pa.array(column))
        if self.originals is not None:
            table = _beside(table, self.originals(np.arange(block.start, block.start + block.size)))
        return table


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
    tabulate: Callable[..., pa.Table],
    model: Model,
    block: RunBlock,
    amendments: Amendments,
    changes: ChangedRows,
) -> pa.Table:
    changed, rows = changes.mask, amendments.row_numbers
    changed[rows] |= (amendments.labels != UNLABELED) & (amendments.labels != block.labels()[rows])
    if amendments.copies:
        changed |= amendments.applied(model, block, block.scores())[0] != block.labels()
    return tabulate(block, amendments).filter(changed)
