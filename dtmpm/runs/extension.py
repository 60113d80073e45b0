"""Let a run grow with its data: score the new blocks, and freeze labels that wait for a night's audit.

New files go beside the old ones, and count once the manifest is replaced.
"""

import uuid
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from dtmpm import files
from dtmpm.core.arrays import Ints
from dtmpm.data.dataset import Dataset
from dtmpm.data.labels.hints import Hints
from dtmpm.engine.source import Source, within
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import MANIFEST, Run, RunBlock, write_block
from dtmpm.runs.watch import Glimpse, Scorer


class Marks(NamedTuple):
    """A bit for each row of a block to freeze, the rows held for an answer, and whether more follow."""

    bits: Ints
    n_held: int
    has_more: bool


def extend(run: Run, dataset: Dataset, hints: Hints | None = None) -> tuple[Run, list[Glimpse]]:
    """The data must be the run's own with rows added at the end. `hints` may cover those."""
    source = dataset.source(run_encoding(run))
    indices, glimpses = _added_blocks(run, source), []
    if indices:
        store = partial(_scorer(run, source, indices).store, partial(write_block, run.folder, hints=hints))
        glimpses = list(source.scan(store, "Labelling the new rows", only=set(indices)))
    notes = []
    for folder in (files.join(run.folder, index) for index in indices):
        files.sync_folder(folder)
        notes.append(files.read_json(files.join(folder, "zarr.json"))["attributes"])
    summary = run.summary | {
        "rows": source.n_rows,
        "counts": np.sum([run.summary["counts"], *(note["counts"] for note in notes)], axis=0).tolist(),
        "input": run.summary["input"] | {"identity": dataset.identity},
    }
    return run.changed(summary=summary, blocks=run.manifest["blocks"] + notes), glimpses


def glimpses_of_added(run: Run, dataset: Dataset) -> list[Glimpse]:
    """Look at the rows by which the data has grown, where earlier ones have changed too."""
    with suppress(InputError):  # The data may have been read again with other columns.
        if indices := _added_blocks(run, source := dataset.source(run_encoding(run))):
            glimpse = _scorer(run, source, indices).glimpse
            return list(source.scan(glimpse, "Looking at the new rows", only=set(indices)))
    return []


def _added_blocks(run: Run, source: Source) -> list[int]:
    ends = enumerate(accumulate(source.sizes))
    return [index for index, end in ends if end > run.summary["rows"] and source.sizes[index]]


def _scorer(run: Run, source: Source, blocks: list[int]) -> Scorer:
    return Scorer.of(run.model, run_encoding(run), source, blocks)


def freeze(run: Run, night: int, chosen: Mapping[int, Marks], drawn: Ints) -> Run:
    """`chosen` is by block. The increasing rows that are `drawn` get a person's label, and are not frozen."""
    calls = [(block, chosen[block.index].bits) for block in run.blocks if block.index in chosen]
    mark = partial(_freeze_block, night, drawn, f"marks-{uuid.uuid4().hex[:12]}")
    changes = dict(zip(chosen, run_tasks(mark, calls, title=None), strict=True))
    for note in run.manifest["blocks"]:
        if (marks := chosen.get(note["index"])) and not marks.has_more:
            changes[note["index"]] |= {"held": marks.n_held, "met": note.get("met", night)}
    notes = [note | changes.get(note["index"], {}) for note in run.manifest["blocks"]]
    is_any = any("marks" in change for change in changes.values())
    return run.changed(blocks=notes, waiting=[*run.waiting, *[night] * is_any])


def _freeze_block(night: int, drawn: Ints, marks: str, block: RunBlock, bits: Ints) -> dict[str, Any]:
    is_chosen = np.unpackbits(bits, count=block.size).view(bool)
    is_chosen[drawn[within(drawn, block.start, block.size)] - block.start] = 0
    if not is_chosen.any():
        return {}
    labels, nights = np.where(is_chosen, block.labels(), block.certified()), block.nights()
    nights[is_chosen] = night
    block = block.with_frozen(labels, nights, marks)
    files.sync_folder(files.join(block.url, marks))
    return block.frozen_note(nights)


def rows_by_night(run: Run) -> Counter[int]:
    found: Counter[int] = Counter()
    for note in run.manifest["blocks"]:
        found.update(dict(note.get("nights", ())))
    return found


def commit(run: Run) -> None:
    """The manifest grows with the nights, and indenting it would take much longer."""
    files.write_json(files.join(run.url, MANIFEST), run.manifest, durable=True, indent=None)


def sweep_marks(run: Run, before: Run) -> None:
    """Remove the frozen labels that newer ones have replaced, or that a killed job left."""
    earlier = {block.index: block.marks for block in before.blocks}
    for block in run.blocks:
        if block.marks != earlier.get(block.index, ""):
            for name in set(files.names_in(block.url)) - {block.marks}:
                if name.startswith("marks-"):
                    with suppress(OSError):
                        files.remove(files.join(block.url, name))
