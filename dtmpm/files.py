"""Small file operations on local paths and fsspec URLs alike."""

import errno
import json
import os
import platform
import posixpath
import shutil
import stat
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from glob import has_magic
from typing import IO, Any

import fsspec
import locket

_HOST = f"{zlib.crc32(platform.node().encode()) % 256:02x}"
_ABANDONED_SECONDS = 86_400
_SYNCS_AT_ONCE = 32  # A journalling file system serves all that wait with one write.


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def has_query(url: str) -> bool:
    """Whether this is a link such as table.csv?raw=true: one file, and neither a glob nor a folder."""
    return is_web(url) and "?" in url


def is_remote_file(url: str) -> bool:
    """Whether a URL is known to name one file. Asking needs no right to list, as looking under it would."""
    if is_local(url) or is_web(url):  # A web server answers for a folder as it does for a file.
        return has_query(url)
    files, path = filesystem(url)
    try:
        info = files.info(path)
    except (FileNotFoundError, PermissionError):
        return False
    return info["type"] == "file" and bool(info["size"])  # An empty object may mark a folder.


def absolute(url: str | os.PathLike[str]) -> str:
    """Return a location that means the same on a worker with another working directory."""
    url = os.fspath(url)
    if not is_local(url):
        return url if has_query(url) else url.rstrip("/")
    return os.path.abspath(os.path.expanduser(url.removeprefix("file://")))


def join(url: str, *names: object) -> str:
    return "/".join([url.rstrip("/"), *map(str, names)])


def filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """In a local path or an S3 key, `::` is part of a name. Elsewhere it chains file systems."""
    if is_local(url):
        return fsspec.filesystem("file"), absolute(url)
    # A long-lived worker must see what others have written since it last looked.
    if url.startswith("s3://"):
        return fsspec.filesystem("s3", use_listings_cache=False), url.removeprefix("s3://").rstrip("/")
    if has_query(url):  # A signature holds only for the link as it is spelt.
        return fsspec.filesystem("http", encoded=url.isascii() and " " not in url), url
    return fsspec.url_to_fs(url, use_listings_cache=False)


def exists(url: str) -> bool:
    files, path = filesystem(url)
    return bool(files.exists(path))


def names_in(url: str) -> list[str]:
    """List a folder. One that is absent holds nothing."""
    files, path = filesystem(url)
    try:
        names = files.ls(path, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return []
    # Consoles and Hadoop mark a folder of an object store with an empty object.
    return [
        posixpath.basename(name.rstrip("/"))
        for name in names
        if name != f"{path}/" and not name.endswith("_$folder$")
    ]


def remove(url: str) -> None:
    """Remove a file or a whole folder, if it is there. The name is never taken for a glob."""
    files, path = filesystem(url)
    if not files.exists(path):
        return
    if is_local(url) or not has_magic(path):
        files.rm(path, recursive=True)
    if not is_local(url):
        for name in files.find(path):  # Folder markers outlast `rm`.
            files.rm_file(name)


def read_bytes(url: str) -> bytes:
    files, path = filesystem(url)
    return files.cat_file(path)


def partial_beside(url: str) -> str:
    """Return an unused, hidden name next to a file that is about to be written. It tells who writes."""
    folder, name = os.path.split(absolute(url))
    return join(folder, f".{name}.{_HOST}{os.getpid() % 2**24:06x}{uuid.uuid4().hex[:4]}.partial")


def is_abandoned(partial: str) -> bool:
    """Whether the writer of a partial file has ended. Of another host's, only its age can tell."""
    import psutil

    writer = partial.split(".")[-2]
    if writer.startswith(_HOST):
        return not psutil.pid_exists(int(writer[2:8], 16))
    return not is_local(partial) or time.time() - os.path.getmtime(partial) > _ABANDONED_SECONDS


@contextmanager
def replacing(url: str, *, durable: bool = False, atomic: bool = False) -> Iterator[IO[bytes]]:
    """Open a file for writing that appears whole, when the block ends, or not at all.

    A local file that is replaced keeps its mode, owner and links. With `durable`, the new content has
    reached the disk before it takes the place of the old. Hard links are kept by copying the finished
    content over the old; `atomic` gives them up instead, so that no reader or crash can see a mixture.
    """
    if not is_local(url):
        files, path = filesystem(url)
        with tempfile.NamedTemporaryFile() as spool:
            yield spool
            spool.flush()
            files.put_file(spool.name, path)
        return
    path = absolute(url)
    path = os.path.realpath(path) if os.path.islink(path) else path
    old = os.stat(path) if os.path.exists(path) else None
    if old and not stat.S_ISREG(old.st_mode):  # A pipe or a device can only be written through.
        with open(path, "wb") as stream:
            yield stream
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = partial_beside(path)
    try:
        with open(partial, "xb", opener=_open_privately if old else None) as file:
            yield file
        if durable:
            _sync(partial)
        if old and old.st_nlink > 1 and not atomic:
            _rewrite(partial, path)
        elif old:
            _take_place(partial, path, old)
        else:
            os.replace(partial, path)
        if durable:
            _sync(os.path.dirname(path))
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _take_place(partial: str, path: str, old: os.stat_result) -> None:
    for owner in (old.st_uid, -1):  # Only root may give a file away, but anyone may keep its group.
        with suppress(OSError):
            os.chown(partial, owner, old.st_gid)
            break
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copystat(path, partial)
        os.utime(partial)
    os.replace(partial, path)


def _rewrite(partial: str, path: str) -> None:
    """Renaming would leave the file's other names with the old content."""
    with open(partial, "rb") as source, open(path, "r+b") as target:
        shutil.copyfileobj(source, target)
        target.truncate()
    _sync(path)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def sync_folder(url: str) -> None:
    """Wait until a local folder and all that it holds are on the disk, so that what it replaces can go."""
    if not is_local(url):
        return
    paths = [os.path.dirname(top := absolute(url))]
    for folder, _, names in os.walk(top):
        paths += [folder, *(os.path.join(folder, name) for name in names)]
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        list(pool.map(_sync_if_there, paths))


def _sync_if_there(path: str) -> None:
    with suppress(FileNotFoundError):  # A task that was run twice may still be tidying up.
        _sync(path)


def stamp(url: str) -> list[Any] | None:
    """Return what changes when a file is written to or replaced, without reading it."""
    files, path = filesystem(url)
    try:
        info = files.info(path)
    except FileNotFoundError:
        return None
    if info.get("islink"):
        info = files.info(os.path.realpath(path))
    return [info.get(key) for key in ("size", "mtime", "ino", "ETag", "etag")]


def moved_along(urls: Iterable[str], was: str | None, now: str) -> list[str]:
    """Return where local files would be if they had been moved together with a folder.

    >>> moved_along(["/a/table.csv", "s3://b/c.csv"], "/a/runs/1", "/b/runs/1")
    ['/b/table.csv']
    """
    if was is None or was == now or not (is_local(was) and is_local(now)):
        return []
    return [os.path.normpath(join(now, os.path.relpath(url, was))) for url in urls if is_local(url)]


def read_json(url: str) -> Any:
    return json.loads(read_bytes(url))


def create_json(url: str, value: Any) -> None:
    """Write a file that must not exist. Of two writers at once, one gets FileExistsError."""
    if not is_local(url):
        files, path = filesystem(url)
        return files.pipe_file(path, json.dumps(value, allow_nan=False).encode(), mode="create")
    os.makedirs(folder := os.path.dirname(absolute(url)), exist_ok=True)
    with locket.lock_file(os.path.join(folder, ".lock")):
        if exists(url):
            raise FileExistsError(url)
        write_json(url, value, durable=True)


def write_json(url: str, value: Any, *, durable: bool = False, indent: int | None = 1) -> None:
    text = json.dumps(value, indent=indent, allow_nan=False)
    with replacing(url, durable=durable, atomic=True) as file:
        file.write(text.encode())
