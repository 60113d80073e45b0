"""Text files as a table with a row for each: its path within the folder, its subfolder, and its text."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import webencodings

from dtmpm import files
from dtmpm.data.readers.base import Batch, TableFile
from dtmpm.data.readers.header import Header
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.lines import MAX_LINE_BYTES
from dtmpm.data.readers.options import Form, TableOptions, named_charset
from dtmpm.data.readers.spelling import name_key
from dtmpm.errors import InputError, Remedy

FILE, FOLDER, TEXT = COLUMNS = ("file", "folder", "text")

_PIECE_BYTES, _PIECE_FILES = 2**25, 20_000


def with_document_roles(options: TableOptions) -> TableOptions:
    """A subfolder mostly is the class, so it is no feature unless it is asked for as a category."""
    named = {name_key(name) for name in (options.label, *options.categorical, *options.drop) if name}
    drop = (*options.drop, *[FOLDER] * (FOLDER not in named))
    return replace(options, id=options.id or FILE, drop=drop, text=(*options.text, TEXT))


def open_documents(sources: Sequence[str], inputs: Sequence[InputFile], charset: str | None) -> TableFile:
    top = _top(list(map(files.absolute, sources)))
    runs: list[list[InputFile]] = [[]]
    size = 0
    for file in inputs:
        if file.size > MAX_LINE_BYTES:
            raise InputError(f"{file.url} is over {MAX_LINE_BYTES // 2**20} MiB, the limit for a document.")
        if size > _PIECE_BYTES or len(runs[-1]) == _PIECE_FILES:
            runs.append([])
            size = 0
        runs[-1].append(file)
        size += file.size
    pieces = [partial(_batches, number, top, charset, run) for number, run in enumerate(runs)]
    return TableFile(top, "documents", Header.of(list(COLUMNS), top), lambda *_: pieces, form=Form(charset))


def _top(sources: Sequence[str]) -> str:
    """Go by what was named and not by what is there, so that a document's id stays as others come."""
    fixed = (source.partition("*")[0].partition("?")[0] for source in sources)
    folders = [f"{url}/" if files.filesystem(url)[0].isdir(url) and url[-1] != "/" else url for url in fixed]
    return posixpath.commonprefix(folders).rpartition("/")[0]


def _batches(
    number: int, top: str, charset: str | None, documents: Sequence[InputFile], verbatim: frozenset[int]
) -> Iterator[Batch]:
    names = [
        os.fsencode(file.url.removeprefix(f"{top}/")).decode(errors="backslashreplace") for file in documents
    ]
    folders = [name.partition("/")[0] if "/" in name else "" for name in names]
    columns = names, folders, [_text(file, charset) for file in documents]
    yield Batch(number, pa.table([pa.array(column, pa.string()) for column in columns], names=COLUMNS))


def _text(file: InputFile, charset: str | None) -> str:
    content = file.read()
    # As with tables, the named set is for the files whose accents are not UTF-8.
    text = None if content.isascii() or b"\0" in content else _decoded(content, "utf-8")
    text = text or _decoded(content, charset or "utf-8")
    if (
        content.startswith((b"%PDF-", b"PK\x03\x04"))
        or "\0" in (text or "")
        or (text is None and b"\0" in content)
    ):
        raise InputError(
            f"{file.url} is not plain text. Convert it, or leave it out with a glob such as '*.txt'."
        )
    if text is None:
        raise InputError(
            f"{file.url} is not {charset or 'UTF-8'}.", Remedy("charset", when="to name its character set")
        )
    return text.replace("\r\n", "\n")


def _decoded(content: bytes, charset: str) -> str | None:
    try:
        return webencodings.decode(content, named_charset(charset), "strict")[0]
    except UnicodeDecodeError:
        return None
