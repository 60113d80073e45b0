"""Find the files that a user means, and tell their formats by content."""

import codecs
import os
import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from glob import has_magic

import chardet
import fsspec
from dask.utils import natural_sort_key

from dtmpm.data.readers.base import TableFile
from dtmpm.data.readers.delimited import open_delimited
from dtmpm.data.readers.excel import sheet_as_csv
from dtmpm.data.readers.lines import TextFile
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.parquet import open_parquet
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.readers.svmlight import is_svmlight, open_svmlight
from dtmpm.errors import InputError
from dtmpm.files import filesystem

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY&SY": "bz2", rb"\xfd7zXZ\x00": "xz"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_OR_MARKUP = re.compile(rb'\s*(\[?\s*\{\s*"[^"]*"\s*:|<(\?xml|!doctype|html|table)\b)', re.IGNORECASE)
_CHARSETS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
_CHARSET_BYTES = 2**20


def find_files(sources: Sequence[str]) -> dict[str, int]:
    """Return the size of each file that some paths, URLs, globs and folders name, in order."""
    sizes: dict[str, int] = {}
    for source in map(os.fspath, sources):
        files, path = filesystem(source)
        if files.isdir(path):
            found = _folder(files, path, source)
        elif files.exists(path):
            found = {path: files.info(path)}
        else:
            found = files.glob(path, detail=True) if has_magic(path) else {}
        paths = [name for name, info in found.items() if info["type"] == "file" or files.isfile(name)]
        if not paths:
            problem = "is not a regular file or a folder of them" if files.exists(path) else "does not exist"
            raise InputError(f"{source} {'matches no file' if has_magic(source) else problem}.")
        for name in sorted(paths, key=natural_sort_key):
            is_local = "file" in files.protocol
            url = name if is_local else files.unstrip_protocol(name)
            if url in sizes:
                raise InputError(f"{url} is given twice. Name each file once.")
            sizes[url] = os.path.getsize(name) if is_local else found[name]["size"]
    return sizes


def _folder(files: fsspec.AbstractFileSystem, path: str, source: str) -> dict[str, dict]:
    """Return a folder's files, without the hidden ones and the markers that Spark and Dask leave."""
    found = {
        posixpath.relpath(name, path): (name, info) for name, info in files.find(path, detail=True).items()
    }
    if found.keys() & {"zarr.json", ".zgroup", ".zarray"}:
        raise InputError(f"{source} is a zarr folder, not a table. Give it to fit or predict as it is.")
    visible = {name: entry for name, entry in found.items() if not re.search(r"(^|/)[._]", name)}
    if any("=" in posixpath.dirname(name) for name in visible):
        raise InputError(
            f"{source} is partitioned: some columns are only in its folder names. Save it without "
            f"partitions, or give the glob '{source.rstrip('/')}/**/*.parquet' to do without those columns."
        )
    return dict(visible.values())


def open_table(url: str, size: int, options: TableOptions, expected: Collection[str] = ()) -> TableFile:
    """Read the top of a file. `expected` holds column names that help to find its header."""
    file = TextFile(url, size)
    with file.open() as stream:
        magic = stream.read(16)
        if magic.startswith(b"PAR1") and not magic[4:].isalnum():
            return open_parquet(url)
        if magic.startswith(_WORKBOOKS):
            stream.seek(0)
            content, sheet = sheet_as_csv(stream, url, size)
            file = TextFile(url, len(content), content=content)
            table = open_delimited(file, file.head(), replace(options, delimiter=","), expected)
            return replace(table, description=f"sheet {quoted(sheet)}, {table.description}")
    compression = next((name for start, name in _COMPRESSIONS.items() if re.match(start, magic)), None)
    file = replace(file, compression=compression)
    file = replace(file, charset=_charset(file, options.charset))
    head = file.head()
    if 20 * head.count(b"\0") > len(head):
        raise _not_text(url)
    if _JSON_OR_MARKUP.match(head):
        raise InputError(f"{url} is JSON, XML or HTML, not a table. Save it as CSV or Parquet.")
    return open_svmlight(file, head) if is_svmlight(head) else open_delimited(file, head, options, expected)


def _charset(file: TextFile, given: str | None) -> str | None:
    """Return the character set, or None for UTF-8 whose line ends need no translating."""
    with file.open() as stream:
        start = stream.read(_CHARSET_BYTES)
    name = given or chardet.detect(start, max_bytes=_CHARSET_BYTES, include_encodings=_CHARSETS)["encoding"]
    if name is None:
        raise _not_text(file.url)
    is_utf8 = codecs.lookup(name).name in ("ascii", "utf-8", "utf-8-sig")
    return None if is_utf8 and (b"\n" in start or b"\r" not in start) else name.lower()


def _not_text(url: str) -> InputError:
    return InputError(
        f"{url} is not CSV, Parquet, Excel or svmlight. If it is text, name its character set with --charset."
    )
