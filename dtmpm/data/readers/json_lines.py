"""Read JSON Lines, or a JSON array of records. The keys of a nested object become columns `outer.inner`."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from dtmpm.data.readers.arrow import array_of, mended
from dtmpm.data.readers.base import Batch, Piece, Request, TableFile
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.lines import Lines, TextFile, plan_runs
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.engine.source import block_rows
from dtmpm.errors import InputError

MAX_DOCUMENT_BYTES = 2**27
MAX_DEPTH = 200
_RUN_BYTES = 2**25
_STRING = rb'"(?:[^"\\\n]|\\.)*"'
_FENCE = rb"```\w*[ \t\r]*"
_START = re.compile(rb'(?:(?:[^\n"]*\n){0,5}?' + _FENCE + rb"\n)?\s*(\[\s*)?\{\s*" + _STRING + rb"\s*:")
_STEPS = bytes.maketrans(b"[{]}\n", b"\1\1\xff\xff\0")
_NO_STEP = bytes(set(range(256)) - set(b"[{]}\n"))


def is_json(head: bytes) -> bool:
    return _START.match(head) is not None


def open_json(file: TextFile, head: bytes, request: Request) -> TableFile:
    if not re.match(rb"\s*\{[^\n]*\}[ \t\r]*(\n|$)", head):
        file = _as_lines(file)
        head = file.head()
    _require_shallow(file, 0, head)
    records = list(_records(file, Lines(0, 0, head, False)))
    is_new_row = request.options.label is None and not request.keys.isdisjoint(map(name_key, records[0]))
    if len(records) == 1 and _is_document(records[0]) and not is_new_row:
        raise _not_records(file.url)
    names = dict.fromkeys(name for record in records for name in record)
    size = min(len(head) // len(records) * block_rows(len(names)), _RUN_BYTES)
    # Where a gap is a key left out, as it often is for labels, a column may first appear at any line.
    if any(len(record) < len(names) for record in records) or request.keys - set(map(name_key, names)):
        for lines in plan_runs(file, 0, size, None, 1, True)[0]():
            names |= dict.fromkeys(_parse(file, lines, pa.schema([])).column_names)
    parents = {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    valued = {name for record in records for name, value in record.items() if value is not None}
    columns = [name for name in names if name in valued or name not in parents]
    # Arrow would take text that looks like a date for one, and an id or a label must keep its spelling.
    texts = {name for record in records for name, value in record.items() if isinstance(value, str)}
    schema = pa.schema([(name, pa.string()) for name in columns if name in texts and "." not in name])
    pieces = partial(_pieces, file, size, columns, schema)
    return TableFile(file.url, "JSON", Header.of(columns, file.url), pieces, request.decimal)


def _as_lines(file: TextFile) -> TextFile:
    """Convert an array of records, or records that are indented over several lines."""
    content = b""
    for block in file.blocks(MAX_DOCUMENT_BYTES + 1):
        if len(content := content + block) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{file.url} is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB for JSON that is not "
                "one record a line. Save it as JSON Lines."
            )
    file.require_text(content)
    _require_shallow(file, 0, content := _unfenced(content))
    text, decoder, blank = content.decode(), json.JSONDecoder(), re.compile(r"\s*")
    records, at = [], 0
    try:
        while (at := blank.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = decoder.raw_decode(text, at)
            records += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.url} is not valid JSON: {error}. Mend it.") from None
    if not all(isinstance(record, dict) for record in records):
        raise _not_records(file.url)
    return TextFile(InputFile.holding(file.url, "\n".join(map(json.dumps, records)).encode()))


def _unfenced(content: bytes) -> bytes:
    """Blank out Markdown's fences and the prose round them. Every line keeps its number."""
    if b"```" not in content:
        return content
    parts = re.split(rb"(?m)^" + _FENCE + b"$", content)
    if len(parts) > 1:
        parts[::2] = [re.sub(rb'(?m)^(?![ \t]*[\[\]{}"]).+', b"", part) for part in parts[::2]]
    return b"".join(parts)


def _require_shallow(file: TextFile, offset: int, text: bytes) -> None:
    """The parsers recurse. Brackets within strings are told apart only if it may matter."""
    if np.ptp(np.cumsum(_steps(text), dtype=np.int32)) <= MAX_DEPTH:
        return
    steps = _steps(re.sub(_STRING, b"", text))
    if (is_deep := np.cumsum(steps, dtype=np.int32) > MAX_DEPTH).any():
        line = file.line_at(offset) + np.count_nonzero(steps[1 : is_deep.argmax()] == 0)
        raise InputError(
            f"{file.url}, line {line:,}: values are nested deeper than the limit of {MAX_DEPTH} levels. "
            "Flatten or remove them."
        )


def _steps(text: bytes) -> np.ndarray:
    """Return 0, and then 1 for each opening bracket, -1 for each closing one and 0 for each line's end."""
    return np.frombuffer(b"\0" + text.translate(_STEPS, _NO_STEP), np.int8)


def _is_document(record: dict[str, Any]) -> bool:
    """Whether a lone object holds a whole table, by columns or as a list under some key."""
    holds_rows = (
        isinstance(value, list) and value and isinstance(value[0], dict) for value in record.values()
    )
    return any(holds_rows) or all("." in name or isinstance(value, list) for name, value in record.items())


def _not_records(url: str) -> InputError:
    return InputError(
        f"{url} is JSON, but not a list of records. Save an object for each row, as pandas does with "
        "to_json(orient='records', lines=True)."
    )


def _records(file: TextFile, lines: Lines) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines.text.split(b"\n")):
        if not line.strip():
            continue
        try:
            record = json.loads(line.decode())
            if not isinstance(record, dict):
                raise ValueError("it is no object")
            yield dict(_flattened(record))
        except UnicodeError:
            raise file.wrong_charset() from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{file.url}, line {file.line_at(lines.offset) + number:,}: "
                f"{quoted(line.decode(errors='replace'))} is not a JSON record "
                f"({getattr(error, 'msg', error)}). Mend or remove the line."
            ) from None


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{mended(key)}.")
        else:
            yield prefix + mended(key), value


def _parse(file: TextFile, lines: Lines, schema: pa.Schema, exact: frozenset[str] = frozenset()) -> pa.Table:
    """Arrow reads what is regular, and Python the rest: a column of several types, or ids past int64."""
    _require_shallow(file, lines.offset, lines.text)
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(lines.text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines.text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        table.validate(full=True)
        kinds = [field.type for field in table.schema if field.name in exact]
        if not any(pa.types.is_floating(kind) or pa.types.is_timestamp(kind) for kind in kinds):
            return table
    except pa.ArrowInvalid:
        pass
    records = list(_records(file, lines))
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({name: array_of([record.get(name) for record in records]) for name in names})


def _pieces(
    file: TextFile, size: int, names: list[str], schema: pa.Schema, readers: int, in_order: bool
) -> list[Piece]:
    plan = plan_runs(file, 0, size, None, readers, False)
    return [partial(_batches, file, names, schema, runs) for runs in plan]


def _batches(
    file: TextFile,
    names: list[str],
    schema: pa.Schema,
    runs: Callable[[], Iterator[Lines]],
    verbatim: frozenset[int],
) -> Iterator[Batch]:
    exact = frozenset(name for at, name in enumerate(names) if at in verbatim)
    for lines in runs():
        table = _parse(file, lines, schema, exact)
        found = dict(zip(table.column_names, table.columns, strict=True))
        columns = [found.pop(name, pa.nulls(len(table))) for name in names]
        late = {f"values of the late key {quoted(key)}": len(v) - v.null_count for key, v in found.items()}
        yield Batch(lines.number, pa.table(columns, names=names), Counter(late))
