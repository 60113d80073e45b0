"""Small file operations on local paths and fsspec URLs alike."""

import json
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from fsspec import AbstractFileSystem, url_to_fs


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def absolute(url: str | os.PathLike[str]) -> str:
    """Return a location that means the same on a worker with another working directory."""
    url = os.fspath(url)
    return os.path.abspath(url.removeprefix("file://")) if is_local(url) else url.rstrip("/")


def join(url: str, *names: object) -> str:
    return "/".join([url.rstrip("/"), *map(str, names)])


def filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    # A long-lived worker must see what others have written since it last looked.
    return url_to_fs(url, use_listings_cache=False)


def exists(url: str) -> bool:
    files, path = filesystem(url)
    return bool(files.exists(path))


def names_in(url: str) -> list[str]:
    """List a folder. One that is absent holds nothing."""
    files, path = filesystem(url)
    try:
        return [posixpath.basename(name.rstrip("/")) for name in files.ls(path, detail=False)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(url: str) -> None:
    """Remove a file or a whole folder, if it is there."""
    files, path = filesystem(url)
    if files.exists(path):
        files.rm(path, recursive=True)


def read_bytes(url: str) -> bytes:
    files, path = filesystem(url)
    return files.cat_file(path)


def partial_beside(url: str) -> str:
    """Return an unused, hidden name next to a file that is about to be written."""
    folder, name = os.path.split(absolute(url))
    return join(folder, f".{name}.{uuid.uuid4().hex[:12]}.partial")


@contextmanager
def replacing(url: str, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """Open a file for writing that appears whole, when the block ends, or not at all.

    With `durable`, a local file has reached the disk before it appears.
    """
    if not is_local(url):
        files, path = filesystem(url)
        with tempfile.NamedTemporaryFile() as spool:
            yield spool
            spool.flush()
            files.put_file(spool.name, path)
        return
    path = absolute(url)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = partial_beside(path)
    try:
        with open(partial, "xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def read_json(url: str) -> Any:
    return json.loads(read_bytes(url))


def write_json(url: str, value: Any, *, durable: bool = False) -> None:
    text = json.dumps(value, indent=1, allow_nan=False)
    with replacing(url, durable=durable) as file:
        file.write(text.encode())
