"""Find the rows that a run was fitted on, and look up a few of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from dtmpm import files
from dtmpm.core.arrays import Floats, Ints, Matrix, stack_rows
from dtmpm.core.origins import Origins
from dtmpm.data.dataset import Dataset, Relabelled
from dtmpm.data.encoding import Encoding
from dtmpm.data.inputs import MAIL, RUN_STORE, STORE, Input, open_dataset, work_of_pass
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.source import Block, Source, within
from dtmpm.errors import InputError
from dtmpm.runs.run import Run, RunBlock


def run_encoding(run: Run) -> Encoding:
    return Encoding.from_json(run.model_file[1]["encoding"])


def fitted_input(run: Run) -> Input:
    return Input(run.summary["input"]["kind"], tuple(run.summary["input"]["urls"]))


def run_input(run: Run) -> Input:
    """Return where the rows of a run are now. A run holds its own copy of tables and of mail."""
    data = fitted_input(run)
    kind = MAIL if data.kind == MAIL else STORE
    return Input(kind, (files.join(run.folder, RUN_STORE),)) if data.is_copied else data


def reopen(run: Run) -> tuple[Dataset, Source]:
    """Return the input of a run, and its rows with the labels and class numbers that the fit was given."""
    data = run_input(run)
    url = data.urls[0]
    if not files.exists(url):
        raise InputError(
            f"{run.url} was fitted on {url}, which is no longer there. Put it back, or fit again."
        )
    table = {} if fitted_input(run).is_copied else run.summary["options"]["table"]
    dataset = open_dataset(data, TableOptions(**table), has_label_files=True)
    if dataset.identity != run.summary["input"]["identity"]:
        raise InputError(
            f"{url} has changed since {run.url} was fitted. "
            f"Fit again: dtmpm fit {url} --like {run.url} --out RUN"
        )
    source = dataset.source(run_encoding(run))
    return dataset, replace(
        source,
        parts=[Relabelled(source.parts[block.index], block.given_labels) for block in run.blocks],
        sizes=[block.size for block in run.blocks],
        class_counts=tuple(run.summary["labeled_counts"]),
        class_map=None,
        origins=Origins(**run.model_file[1].get("origins", {})),
    )


@dataclass(frozen=True)
class _ScorePart:
    """A block of results as a part whose features are its scores."""

    results: RunBlock

    def features(self, rows: Ints | None = None) -> Floats:
        scores = self.results.scores().reshape(self.results.size, -1)
        return scores if rows is None else scores[rows]

    def labels(self) -> Ints:
        return self.results.given_labels()

    def ids(self) -> object:
        return self.results.ids()


def score_source(run: Run) -> Source:
    """Return the rows of a run with their scores for features. It needs nothing but the run."""
    parts, sizes = [_ScorePart(block) for block in run.blocks], [block.size for block in run.blocks]
    n_classes = len(run.classes)
    return Source(parts, sizes, 1 if n_classes == 2 else n_classes, tuple(run.summary["labeled_counts"]))


def pass_bytes(run: Run) -> int:
    """Estimate the work of a pass over a run's input, which may be sparse or gone."""
    return work_of_pass(run.summary["rows"], run.summary["features"], is_sparse=True)


def score_bytes(run: Run) -> int:
    """Estimate the work of a pass over a run's scores. Ranking one costs as much as reading 16 bytes."""
    return 16 * run.summary["rows"] * (len(run.classes) - 1)


def ids_of(source: Source, rows: Ints) -> list[str]:
    """Return the ids of a few rows, reading only the blocks that hold them."""
    found: dict[int, object] = {}
    holders = source.holders_of(rows)
    for ids in source.scan(partial(_ids_in_block, rows), None, reads_features=False, only=holders):
        found |= ids
    return [str(found[row]) for row in rows]


def _ids_in_block(rows: Ints, block: Block) -> dict[int, object]:
    inside = rows[(rows >= block.start) & (rows < block.start + block.size)]
    ids = block.part.ids().take(inside - block.start)  # type: ignore[attr-defined]
    return dict(zip(inside.tolist(), ids.to_pylist(), strict=True))


def blocks_holding(run: Run, rows: Ints) -> Iterator[tuple[RunBlock, Ints]]:
    """Yield each block that has some of these increasing rows, with their places in it."""
    for block in run.blocks:
        if len(inside := rows[within(rows, block.start, block.size)]):
            yield block, inside - block.start


def features_of(source: Source, rows: Ints) -> Matrix:
    """Return the features of some increasing rows, reading only the blocks that hold them."""
    found = source.scan(partial(_features_in_block, rows), None, reads_features=False)
    return stack_rows([X for X in found if X is not None])


def _features_in_block(rows: Ints, block: Block) -> Matrix | None:
    inside = rows[(rows >= block.start) & (rows < block.start + block.size)]
    return block.features(inside - block.start) if len(inside) else None
