"""Rules for the files that commands write."""

import hashlib
import os
import posixpath
import re
import shutil
import stat
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from glob import has_magic
from pathlib import Path

from dtmpm import files
from dtmpm.data.inputs import TABLES, Input
from dtmpm.data.labels.files import holds_typed_labels
from dtmpm.data.readers.sources import find_files
from dtmpm.data.store.tables import is_store, open_store
from dtmpm.errors import DtmpmWarning, InputError, JobError


def require_free(url: str, overwrite: bool, inputs: Iterable[str] = (), *, is_sheet: bool = False) -> None:
    """Refuse an output file that exists, unless told to replace it.

    An input is never replaced, and labels that someone typed are first copied aside.
    """
    filesystem, path = files.filesystem(url)
    require_apart(url, inputs := list(dict.fromkeys(inputs)))
    if filesystem.isfile(path):
        require_apart(url, [name for given in inputs for name in _files_behind(given)])
    if filesystem.isdir(path):
        raise InputError(f"{url} is a folder. Give --out the name of a file.")
    if not overwrite and filesystem.exists(path):
        raise InputError(f"{url} already exists. Choose another --out, or add --overwrite.")
    keep_typed_labels(url, is_sheet=is_sheet)


def keep_typed_labels(url: str, *, is_sheet: bool = False) -> None:
    """Copy a filled-in sheet or a labels file that is about to be replaced. Once is enough."""
    filesystem, path = files.filesystem(url)
    if not filesystem.isfile(path) or not holds_typed_labels(url, is_sheet=is_sheet):
        return
    stem, suffix = posixpath.splitext(files.absolute(url))
    with filesystem.open(path) as old:
        copy = f"{stem}.filled-{hashlib.file_digest(old, 'sha256').hexdigest()[:8]}{suffix}"
        if files.exists(copy):
            return
        old.seek(0)
        with files.replacing(copy, durable=True) as new:
            if files.is_local(url):
                with suppress(OSError):
                    shutil.copymode(path, new.name)
            shutil.copyfileobj(old, new)
    warnings.warn(f"{url} holds labels, so it was first copied to {copy}.", DtmpmWarning, stacklevel=2)


def require_apart(url: str, inputs: Iterable[str]) -> None:
    """Refuse an output that is an input under any name, lies inside one or holds one."""
    output = _resolved(url)
    for name in inputs:
        source = _resolved(name)
        if output.startswith(source) or source.startswith(output) or _are_one_file(url, name):
            raise InputError(f"Writing {url} would change the input {name}. Choose another --out.")


def _files_behind(url: str) -> list[str]:
    """Return what a glob matches, the tables that a store was made of, or the links in a folder."""
    with suppress(InputError, JobError, OSError):  # An input of an earlier job may be gone.
        if files.is_remote_file(url):
            return []
        filesystem, path = files.filesystem(url)
        if has_magic(url) and not filesystem.exists(path):
            return [
                filesystem.unstrip_protocol(name).removeprefix("file://") for name in filesystem.glob(path)
            ]
        if is_store(url):
            return open_store(url).sources
        if files.is_local(url):
            held = (os.path.join(at, name) for at, *kinds in os.walk(path) for kind in kinds for name in kind)
            return list(filter(os.path.islink, held))
    return []


def _are_one_file(first: str, second: str) -> bool:
    """Hard links, bind mounts and disks that ignore letter case give a file several real paths."""
    with suppress(OSError):
        if files.is_local(first) and files.is_local(second):
            return os.path.samefile(files.absolute(first), files.absolute(second))
    return False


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


def keep_private(folder: str, data: Input | None) -> None:
    """Close a local folder to whoever cannot read the data that goes into it.

    Nothing shows who may read a frame or a remote file, so only the owner keeps those.
    """
    own, closed = os.stat(folder), 0o077
    if data and all(map(files.is_local, data.urls)):
        urls, closed = [file.url for file in find_files(data.urls)] if data.kind == TABLES else data.urls, 0
        needs = {Path(files.absolute(url)).resolve(): stat.S_IROTH for url in urls}
        needs |= {parent: stat.S_IXOTH for path in needs for parent in path.parents}
        for path, bit in needs.items():
            if not (found := path.stat()).st_mode & bit:
                closed |= 0o007 if found.st_gid == own.st_gid and found.st_mode & bit << 3 else 0o077
    if own.st_mode & closed:
        os.chmod(folder, stat.S_IMODE(own.st_mode) & ~closed)


def remove_leftovers(url: str) -> None:
    """Remove what killed attempts at this output left beside it."""
    folder, name = posixpath.split(files.absolute(url))
    leftover = re.compile(rf"\.{re.escape(name)}\.[0-9a-f]{{12}}\.partial")
    with suppress(OSError):
        for entry in filter(leftover.fullmatch, files.names_in(folder)):
            if files.is_abandoned(partial := files.join(folder, entry)):
                files.remove(partial)
