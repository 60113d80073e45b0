"""Find the files that a user means by a path, a URL, a glob or a folder."""

import glob
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from dask.utils import natural_sort_key

from dtmpm import files
from dtmpm.data.readers.delta import DELTA_LOG, live_files
from dtmpm.data.readers.input_file import InputFile
from dtmpm.errors import InputError

# What Spark, Dask, S3 consoles, Office and Windows leave beside the data.
_LITTER = re.compile(
    r"(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|\.[^/]*\.crc|\.DS_Store|~\$[^/]*"
    r"|Thumbs\.db|desktop\.ini)$|_\$folder\$$|/$"
)
_HIDDEN = re.compile(r"(^|/)(\.|_(?![^/]*=))")  # _date=2024 is a partition.
_DOTTED = re.compile(r"(^|/)\.")
_OTHER_LAKES = {"Iceberg": r"(^|/)metadata/[^/]*\.metadata\.json$", "Hudi": r"(^|/)\.hoodie/"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_files(sources: Sequence[str], *, are_documents: bool = False) -> list[InputFile]:
    """Return the files in the order of their sources, and those of one source in natural order.

    A name that begins with an underscore is hidden in a folder of tables, but not in one of documents.
    """
    found: dict[str, InputFile] = {}
    for source in map(os.fspath, sources):
        for file in _files_of(source, _DOTTED if are_documents else _HIDDEN):
            place = os.path.realpath(file.url) if files.is_local(file.url) else file.url
            if place in found:
                raise InputError(f"{file.url} is given twice. Name each file once.")
            found[place] = file
    return _with_differing_keys(list(found.values()))


def _with_differing_keys(found: list[InputFile]) -> list[InputFile]:
    """A partition key that tells files apart is a column, whether a glob, the shell or a list chose them."""
    keys = [partition_keys(file.url) for file in found]
    values: dict[str, set[str | None]] = {}
    for own in keys:
        for name, value in own.items():
            values.setdefault(name, set()).add(value)
    differing = [name for name in values if len(values[name]) > 1]
    if not differing:
        return found
    return [
        replace(file, constants={name: own.get(name) for name in differing} | dict(file.constants))
        if file.schema is None
        else file
        for file, own in zip(found, keys, strict=True)
    ]


def _files_of(source: str, hidden: re.Pattern[str]) -> list[InputFile]:
    url = files.absolute(source)
    system, path = files.filesystem(url)
    if files.is_remote_file(url):
        return [InputFile.at(url, 0 if files.is_web(url) else system.size(path))]
    is_glob = glob.has_magic(source) and not system.exists(path)
    if is_glob:
        found = _matching(source, hidden)
    elif system.isdir(path):
        found = _in_folder(url, hidden)
    else:
        found = [InputFile.at(url, system.size(path))] if system.isfile(path) else []
    if not found:
        problem = "is not a regular file or a folder of them" if system.exists(path) else "does not exist"
        raise InputError(f"{source} {'matches no file' if is_glob else problem}.")
    return found


def _matching(pattern: str, hidden: re.Pattern[str]) -> list[InputFile]:
    system, path = files.filesystem(pattern)
    if files.is_local(pattern):  # fsspec's glob follows no links, and would expand a [ in the working folder.
        local = os.path.expanduser(pattern.removeprefix("file://"))
        names = map(os.path.abspath, glob.glob(local, recursive=True))
        sizes = {name: None if os.path.isdir(name) else _size(name) for name in _once_each(list(names))}
    else:
        sizes = {
            system.unstrip_protocol(name): (info["size"] or 0) if info["type"] == "file" else None
            for name, info in system.glob(path, detail=True).items()
        }
    urls = sorted((url for url in sizes if not _is_litter(url, sizes)), key=natural_sort_key)
    if found := [InputFile.at(url, size) for url in urls if (size := sizes[url]) is not None]:
        _require_no_log_above(found[0].url)
        return found
    return [file for url in urls for file in _in_folder(url, hidden)]


def _in_folder(folder: str, hidden: re.Pattern[str]) -> list[InputFile]:
    if files.exists(files.join(folder, DELTA_LOG)):
        return live_files(folder)
    if "=" in posixpath.basename(folder):
        _require_no_log_above(folder)
    sizes = dict(_walk(folder, hidden))
    if sizes.keys() & {"zarr.json", ".zgroup", ".zarray"}:
        raise InputError(f"{folder} is a zarr folder, not a table. Give it to fit or predict as it is.")
    for name in sizes:
        if f"/{DELTA_LOG}/" in name:
            raise _inside_delta(files.join(folder, name.partition(f"/{DELTA_LOG}/")[0]))
        for lake, mark in _OTHER_LAKES.items():
            if re.search(mark, name):
                raise InputError(
                    f"{folder} holds an {lake} table, whose files include deleted rows. "
                    "Export its rows to Parquet."
                )
    names = sorted(
        (n for n in sizes if not hidden.search(n) and not _is_litter(n, sizes)), key=natural_sort_key
    )
    urls = {files.join(folder, name): name for name in names}
    chosen = _once_each(list(urls)) if files.is_local(folder) else urls
    return [InputFile.at(url, sizes[urls[url]], partition_keys(urls[url])) for url in chosen]


def _is_litter(name: str, beside: Collection[str]) -> bool:
    """SQLite keeps a log next to a database that is open, and reads it with the database."""
    owner, _, ending = name.rpartition("-")
    return bool(_LITTER.search(name)) or (ending in ("wal", "shm", "journal") and owner in beside)


def _walk(folder: str, hidden: re.Pattern[str]) -> Iterator[tuple[str, int]]:
    """Yield the name within the folder and the size of each file, following links."""
    system, path = files.filesystem(folder)
    if not files.is_local(folder):
        for name, info in system.find(path, detail=True).items():
            if info["type"] == "file" and not name.endswith("/"):
                yield posixpath.relpath(name, path), info["size"]
        return
    seen = set()
    for parent, folders, names in os.walk(path, onerror=partial(_raise, hidden), followlinks=True):
        within = os.path.relpath(parent, path).replace(os.sep, "/") + "/" if parent != path else ""
        is_hidden = bool(hidden.search(within))
        if (real := os.path.realpath(parent)) in seen:  # A link to a folder that is read anyway.
            folders.clear()
            continue
        if not is_hidden:
            seen.add(real)
        folders[:] = [] if is_hidden else sorted(folders, key=lambda name: os.path.islink(f"{parent}/{name}"))
        for name in names:
            yield within + name, 0 if hidden.search(within + name) else _size(os.path.join(parent, name))


def _raise(hidden: re.Pattern[str], error: OSError) -> None:
    """A folder that cannot be listed must not pass for an empty one."""
    if not hidden.search(os.path.basename(error.filename)):
        raise error


def _size(path: str) -> int:
    if not os.path.exists(path):
        raise InputError(f"{path} is a link to something that is not there. Mend or remove the link.")
    return os.path.getsize(path)


def _once_each(paths: list[str]) -> list[str]:
    """Leave out a link, such as latest.csv, to a file that is listed anyway."""
    first = {}
    for path in paths:
        if (real := os.path.realpath(path)) not in first or real == path:
            first[real] = path
    kept = set(first.values())
    return [path for path in paths if path in kept]


def partition_keys(name: str) -> dict[str, str | None]:
    """Return the columns that hive-style folders hold.

    >>> partition_keys("year=2024/city=New%20York/part-0.parquet")
    {'year': '2024', 'city': 'New York'}
    """
    path = name.partition("?")[0] if files.has_query(name) else name
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:])
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}


def _require_no_log_above(url: str) -> None:
    """A Delta table's log lies beside its files, or above their partition folders."""
    while "=" in posixpath.basename(url := posixpath.dirname(url)):
        pass
    if files.exists(files.join(url, DELTA_LOG)):
        raise _inside_delta(url)


def _inside_delta(table: str) -> InputError:
    return InputError(
        f"{table} is a Delta table, whose files include deleted rows. Give that folder itself, "
        "and only its live rows are read."
    )
