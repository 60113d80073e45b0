"""Rules for the files that commands write."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dtmpm import files
from dtmpm.errors import InputError


def require_free(url: str, overwrite: bool, inputs: Iterable[str] = ()) -> None:
    """Refuse an output file that exists, unless told to replace it. An input is never replaced."""
    require_apart(url, inputs)
    filesystem, path = files.filesystem(url)
    if filesystem.isdir(path):
        raise InputError(f"{url} is a folder. Give --out the name of a file.")
    if not overwrite and filesystem.exists(path):
        raise InputError(f"{url} already exists. Choose another --out, or add --overwrite.")


def require_apart(url: str, inputs: Iterable[str]) -> None:
    """Refuse an output that is an input, lies inside one or holds one."""
    output = _resolved(url)
    for name in inputs:
        if output.startswith(source := _resolved(name)) or source.startswith(output):
            raise InputError(f"Writing {url} would change the input {name}. Choose another --out.")


def _resolved(url: str) -> str:
    location = files.absolute(url)
    return files.join(posixpath.realpath(location) if files.is_local(url) else location, "")


@contextmanager
def placing(url: str) -> Iterator[None]:
    """Check that an output can go here, and take back any empty folders that were made for it in vain."""
    parents = Path(files.absolute(url)).parents if files.is_local(url) else ()
    if file := next((parent for parent in parents if parent.is_file()), None):
        raise InputError(f"Cannot write {url}: {file} is a file, not a folder. Choose another --out.")
    absent = [parent for parent in parents if not parent.exists()]
    try:
        yield
    except BaseException:
        for folder in absent:
            with suppress(OSError):
                folder.rmdir()
        raise


def remove_leftovers(url: str) -> None:
    """Remove what killed attempts at this output left beside it."""
    folder, name = posixpath.split(files.absolute(url))
    leftover = re.compile(rf"\.{re.escape(name)}\.[0-9a-f]{{12}}\.partial")
    with suppress(OSError):
        for entry in filter(leftover.fullmatch, files.names_in(folder)):
            files.remove(files.join(folder, entry))
