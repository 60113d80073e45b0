"""What `suggest` and `report` both need in order to look up a few rows of a run."""

from functools import partial

from dtmpm.core.arrays import Ints
from dtmpm.engine.source import Block, Source
from dtmpm.store.runs import Run


def pass_bytes(run: Run) -> int:
    """Estimate the work of a pass over a run's input, which may be sparse or gone."""
    return 4 * run.summary["rows"] * min(run.summary["features"], 256)


def ids_of(source: Source, rows: Ints) -> list[str]:
    """Return the ids of a few rows, reading only the blocks that hold them."""
    found: dict[int, object] = {}
    for ids in source.scan(partial(_ids_in_block, rows), None, reads_features=False):
        found |= ids
    return [str(found[row]) for row in rows]


def _ids_in_block(rows: Ints, block: Block) -> dict[int, object]:
    inside = rows[(rows >= block.start) & (rows < block.start + block.size)]
    if len(inside) == 0:
        return {}
    ids = block.part.ids().take(inside - block.start)  # type: ignore[attr-defined]
    return dict(zip(inside.tolist(), ids.to_pylist(), strict=True))
