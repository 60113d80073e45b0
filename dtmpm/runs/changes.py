"""Which rows of a run are new since an earlier run, or have another label. Rows are matched by id."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import Ints, Mask
from dtmpm.data.ids import first_repeat, joined, positions_among
from dtmpm.data.labels.classes import class_numbers
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.runs.run import Run, RunBlock

_IDS_AT_ONCE = 2**23  # About 0.5 GB while they are hashed. Each such batch reads the other run's ids again.


class ChangedRows:
    """One bit for each row of a block: set if the row is new or relabelled."""

    def __init__(self, changed: Mask) -> None:
        self._bits, self._size = np.packbits(changed), len(changed)

    @property
    def mask(self) -> Mask:
        return np.unpackbits(self._bits, count=self._size).view(bool)


def changed_rows(run: Run, since: Run) -> list[ChangedRows]:
    """Return the changes in each block of `run`. If the rows have kept their places, no id is looked up."""
    renumbered = class_numbers(since.classes, run.classes)
    calls = [(block, overlapping(since, block), renumbered) for block in run.blocks]
    changes = list(run_tasks(_changes_in_place, calls, title="Comparing"))
    if all(each is not None for each in changes):
        return changes  # type: ignore[return-value]
    found = [ChangedRows(np.ones(block.size, bool)) for block in run.blocks]
    for batch, positions in by_id(run, since):
        earlier = np.append(renumbered[np.concatenate([block.labels() for block in batch])], -1)
        for number, places in enumerate(positions):
            found[number] = ChangedRows(found[number].mask & (earlier[places] != run.blocks[number].labels()))
    return found


def _has_ids(run: Run) -> bool:
    return bool((run.model_file[1]["encoding"]["header"] or {}).get("id"))


def overlapping(run: Run, block: RunBlock) -> list[RunBlock]:
    stop = block.start + block.size
    return [other for other in run.blocks if other.start < stop and block.start < other.start + other.size]


def in_place(block: RunBlock, earlier: list[RunBlock]) -> list[tuple[slice, RunBlock, slice]] | None:
    """Pair a block's rows with those of the overlapping earlier blocks, if they have the same ids."""
    pairs, ids = [], block.ids()
    for other in earlier:
        start, stop = max(block.start, other.start), min(block.start + block.size, other.start + other.size)
        ours, theirs = (slice(start - each.start, stop - each.start) for each in (block, other))
        if not ids[ours].cast(pa.large_string()).equals(other.ids()[theirs].cast(pa.large_string())):
            return None
        pairs.append((ours, other, theirs))
    return pairs


def _changes_in_place(block: RunBlock, earlier: list[RunBlock], renumbered: Ints) -> ChangedRows | None:
    if (pairs := in_place(block, earlier)) is None:
        return None
    changed, labels = np.ones(block.size, bool), block.labels()
    for ours, other, theirs in pairs:
        changed[ours] = labels[ours] != renumbered[other.labels()[theirs]]
    return ChangedRows(changed)


def by_id(run: Run, since: Run) -> Iterator[tuple[list[RunBlock], Iterator[Ints]]]:
    """Yield batches of earlier blocks, each with where in it the rows of each block of `run` are, or -1."""
    if _has_ids(run) != _has_ids(since):
        raise InputError(
            f"Only one of {run.url} and {since.url} has a column of ids, so their rows cannot be matched. "
            "Fit both with the same --id."
        )
    as_text = not all(pa.types.is_integer(each.blocks[0].ids().type) for each in (run, since))
    for batch in _batches(since.blocks):
        ids = joined(list(_read_ids(batch)), as_text=as_text)
        if repeat := first_repeat(ids):
            raise InputError(
                f"The rows of {run.url} and {since.url} are in different orders, and cannot be matched: "
                f"several rows have id {quoted(str(ids[repeat[0]]))}."
            )
        yield batch, positions_among(ids, _read_ids(run.blocks))


def _batches(blocks: Sequence[RunBlock]) -> Iterator[list[RunBlock]]:
    for _, batch in groupby(blocks, key=lambda block: block.start // _IDS_AT_ONCE):
        yield list(batch)


def _read_ids(blocks: Sequence[RunBlock]) -> Iterator[pa.Array]:
    return run_tasks(RunBlock.ids, [(block,) for block in blocks], title=None)
