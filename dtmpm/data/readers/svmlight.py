"""Read svmlight (LIBSVM) files into sparse rows."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dtmpm.data.readers.base import Batch, Piece, SparseRows, TableFile
from dtmpm.data.readers.lines import Lines, TextFile, plan_runs
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.source import block_rows
from dtmpm.errors import InputError

MAX_INDEX = 2**24
_RUN_BYTES = 2**25
_IGNORED = re.compile(rb"#[^\n]*|qid:\d+")
_FIRST_PAIR = re.compile(rb"[^\s,;:]+[ \t]+\d+:[-+.\deEinfa]+([ \t]+\d+:|\s*$)")


def is_svmlight(head: bytes) -> bool:
    lines = [_IGNORED.sub(b"", line).strip() for line in head.splitlines()[:200]]
    with_pairs = [line for line in lines if len(line.split(None, 1)) > 1 or re.search(b"[,;]", line)]
    return bool(with_pairs) and _FIRST_PAIR.match(with_pairs[0]) is not None


def open_svmlight(file: TextFile, head: bytes) -> TableFile:
    size = min(len(head) // (head.count(b"\n") or 1) * block_rows(), _RUN_BYTES)
    return TableFile(file.url, "svmlight", None, partial(_pieces, file, size))


def _pieces(file: TextFile, size: int, readers: int, in_order: bool) -> list[Piece]:
    return [partial(_batches, file, runs) for runs in plan_runs(file, 0, size, None, readers, False)]


def _batches(
    file: TextFile, runs: Callable[[], Iterator[Lines]], verbatim: frozenset[int]
) -> Iterator[Batch]:
    for run in runs():
        text = run.text
        if b"#" in text or b"qid:" in text:
            text = _IGNORED.sub(b"", text)
        lines = pc.split_pattern(pa.array([text], pa.binary()), "\n").flatten()
        try:
            rows = _parse(lines)
        except ValueError:
            at, problem = _first_fault(lines)
            file.require_text(lines[at].as_py())
            line = quoted(lines[at].as_py().decode())
            raise InputError(
                f"{file.url}, line {file.line_at(run.offset) + at:,}: {line} {problem}"
            ) from None
        yield Batch(run.number, rows)


def _parse(lines: pa.Array) -> SparseRows:
    """Raise ValueError, of which Arrow's errors are a kind, if any line is at fault."""
    lines = pc.ascii_trim_whitespace(lines.cast(pa.string()))
    tokens = pc.ascii_split_whitespace(lines.filter(pc.not_equal(lines, "")))
    starts = tokens.offsets.to_numpy()
    is_pair = np.ones(starts[-1], bool)
    is_pair[starts[:-1]] = False
    labels = tokens.flatten().take(starts[:-1])
    halves = pc.split_pattern(tokens.flatten().filter(is_pair), ":")
    if (np.diff(halves.offsets.to_numpy()) != 2).any() or pc.any(pc.match_substring(labels, ":")).as_py():
        raise pa.ArrowInvalid("malformed")
    indices = pc.list_element(halves, 0).cast(pa.int64()).to_numpy()
    values = pc.list_element(halves, 1).cast(pa.float32()).to_numpy(zero_copy_only=False, writable=True)
    if not np.isfinite(values).all():
        raise ValueError("holds an infinite or NaN value. Replace it with a finite number.")
    if indices.min(initial=0) < 0 or indices.max(initial=0) > MAX_INDEX:
        raise ValueError(
            f"has an index outside 0 to {MAX_INDEX:,}, the limit. Hash or renumber the features."
        )
    indptr = (starts - np.arange(len(starts))).astype(np.int32)
    X = sparse.csr_array(
        (values, indices.astype(np.int32), indptr), (len(labels), indices.max(initial=0) + 1)
    )
    X.sum_duplicates()
    if X.nnz < len(indices):
        raise ValueError("gives an index twice. Keep one of its values.")
    return SparseRows(X, labels)


def _first_fault(lines: pa.Array) -> tuple[int, str]:
    """Find the first line that does not parse, by halving."""
    start, stop = 0, len(lines)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if _fault(lines[start:middle]) else (middle, stop)
    return start, _fault(lines[start:stop])


def _fault(lines: pa.Array) -> str:
    try:
        _parse(lines)
    except pa.ArrowInvalid:
        return "is not a label followed by index:value pairs. Mend or remove the line."
    except ValueError as error:
        return str(error)
    return ""
