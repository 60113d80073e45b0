"""Embed the texts of many rows ahead of their use: on all workers, in small tasks, and each text once."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Ints
from dtmpm.data.embedding.cache import text_keys
from dtmpm.data.embedding.demand import read_unembedded
from dtmpm.engine.source import Block, Part, Source
from dtmpm.engine.tasks import run_tasks

FEW_ROWS = 20_000  # Up to here no row is spared: the pool would take half of them anyway.

_TASK_TEXTS = (64, 2048)  # A task is what a killed job loses, and a step of the progress bar.
_LEAST_TASKS = 64


class Embedded(NamedTuple):
    """How many rows were given vectors, and how many texts had to go through the model for that."""

    rows: int = 0
    new_texts: int = 0


class _Missing(NamedTuple):
    block: int
    column: int
    rows: Ints
    keys: Ints


def every_row(block: Block) -> Ints:
    return np.arange(block.size)


def embed_rows(source: Source, choose: Callable[[Block], Ints] = every_row) -> Embedded:
    """`choose` gives increasing positions in a block. Reading those rows afterwards embeds nothing."""
    if not source.is_embedded:
        return Embedded()
    found = list(source.scan(partial(_find_missing, choose), None, reads_features=False))
    missing = [each for _, in_block in found for each in in_block]
    is_first = np.zeros(sum(len(each.keys) for each in missing), bool)
    if missing:
        is_first[np.unique(np.concatenate([each.keys for each in missing]), return_index=True)[1]] = True
    size = int(np.clip(is_first.sum() // _LEAST_TASKS, *_TASK_TEXTS))
    calls, start = [], 0
    for each in missing:
        rows = np.sort(each.rows[is_first[start : start + len(each.rows)]])
        start += len(each.rows)
        calls += [
            (source.parts[each.block], each.column, rows[at : at + size]) for at in range(0, len(rows), size)
        ]
    title = f"Embedding {is_first.sum():,} texts"
    done = sum(run_tasks(_embed, calls, title=title, local=source.in_memory))
    return Embedded(sum(n_rows for n_rows, _ in found), done)


def _find_missing(choose: Callable[[Block], Ints], block: Block) -> tuple[int, list[_Missing]]:
    rows, missing = choose(block), []
    for column, demand in enumerate(read_unembedded(block.part, rows).demands if len(rows) else []):
        texts, codes = demand.texts()
        keys, first_rows = text_keys(texts), rows[np.unique(codes, return_index=True)[1]]
        absent = ~demand.cache.holds(keys) & np.array(texts, object).astype(bool)
        missing.append(_Missing(block.index, column, first_rows[absent], keys[absent]))
    return len(rows), missing


def _embed(part: Part, column: int, rows: Ints) -> int:
    demand = read_unembedded(part, rows).demands[column]
    return len(demand.embed(demand.texts()[0]))
