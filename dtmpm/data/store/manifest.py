"""A folder whose state is its newest manifest, and which changes all at once or not at all.

A writer puts new files in a folder of its own, then creates the manifest of the next generation.
Only one writer can create it, so no lock has to outlive a process that is killed.
"""

import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import locket

from dtmpm import files
from dtmpm.data.store.arrays import write_group
from dtmpm.data.store.schema import EMBEDDINGS, MANIFESTS, SEGMENTS
from dtmpm.errors import DamagedDataError, InputError, JobError

_LOCK = ".lock"
_CONFLICT_PAUSES = (0.1, 0.3, 1.0, 3.0, 0.0)  # Seconds. A rival's write of a manifest takes one request.


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, allow_nan=False).encode()).hexdigest()


def is_marked(url: str, kind: str) -> bool:
    """Whether dtmpm began a folder of this kind here, finished or not."""
    try:
        return files.read_json(files.join(url, "zarr.json"))["attributes"]["dtmpm"] == kind
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return False


def read_manifest(url: str, kind: str, version: int) -> dict[str, Any] | None:
    """Return the newest manifest, or None if none was ever finished."""
    while generation := _newest(url):
        path = _manifest_url(url, generation)
        try:
            return _checked(path, files.read_json(path), kind, version)
        except FileNotFoundError:
            if _newest(url) == generation:  # Otherwise a writer has just replaced it.
                raise DamagedDataError(f"{path} is missing.") from None
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise DamagedDataError(f"{path} is truncated or altered.") from None
    return None


def _checked(path: str, manifest: dict[str, Any], kind: str, version: int) -> dict[str, Any]:
    if manifest["version"] > version:
        raise InputError(
            f"{path} has {kind} format {manifest['version']}, which is newer than this release reads "
            f"({version}). Upgrade dtmpm."
        )
    if manifest.pop("sha256") != digest(manifest):
        raise DamagedDataError(f"{path} has been altered: its checksum does not match.")
    return manifest


def _manifest_url(url: str, generation: int) -> str:
    return files.join(url, MANIFESTS, f"{generation:08d}.json")


def _generations(url: str) -> list[int]:
    return [
        int(name[:-5])
        for name in files.names_in(files.join(url, MANIFESTS))
        if re.fullmatch(r"\d+\.json", name)
    ]


def _newest(url: str) -> int:
    return max(_generations(url), default=0)


@dataclass
class Transaction:
    url: str
    kind: str
    version: int
    generation: int
    lasting: bool = False
    committed: bool = False

    def __post_init__(self) -> None:
        self.folders: list[str] = []

    def new_folder(self) -> str:
        """Return a new group, relative to `url`, that is removed again unless a manifest keeps it."""
        self.folders.append(folder := f"{SEGMENTS}/{self.generation}-{uuid.uuid4().hex[:12]}")
        write_group(files.join(self.url, folder))
        return folder

    def commit(self, content: dict[str, Any], folders: Collection[str]) -> None:
        """Publish `content`, which refers to these folders. All others are removed."""
        manifest = {
            "format": f"dtmpm {self.kind}",
            "version": self.version,
            "generation": self.generation,
            "url": self.url,
            **content,
        }
        manifest["sha256"] = digest(manifest)
        path = _manifest_url(self.url, self.generation)
        if self.generation > 1:
            for folder in set(self.folders).intersection(folders):
                files.sync_folder(files.join(self.url, folder))
        elif self.lasting:
            files.sync_folder(self.url)
        # From here on the manifest may exist, even if creating it seems to fail.
        mine, self.folders = self.folders, []
        if not self._create(path, manifest):
            self.folders = mine
            raise JobError(f"Another job changed {self.url} first, so nothing was added. Run this one again.")
        self.committed = True
        with suppress(OSError):  # The next writer clears away whatever is left.
            if _newest(self.url) == self.generation:
                self.clear_away(folders, self.generation)

    def _create(self, path: str, manifest: dict[str, Any]) -> bool:
        # Older manifests are removed, so a slow writer could find its own number free again.
        if _newest(self.url) >= self.generation:
            return False
        if files.is_local(path):
            files.write_json(path, manifest, durable=True)
            return True
        system, key = files.filesystem(path)
        for pause in _CONFLICT_PAUSES:
            try:
                system.pipe_file(key, json.dumps(manifest, indent=1).encode(), mode="create")
                return True
            except OSError as error:
                if not _is_conflict(error):
                    raise
            with suppress(FileNotFoundError):  # A retried request meets itself.
                return files.read_json(path)["sha256"] == manifest["sha256"]
            if _newest(self.url) > self.generation:
                break
            time.sleep(pause)
        raise JobError(f"Other jobs are changing {self.url} at the same time. Run this one again.")

    def clear_away(self, kept: Collection[str], generation: int) -> None:
        """Remove what can no longer become part of the folder: it was meant for a generation that is past."""
        for older in _generations(self.url):
            if older < generation:
                files.remove(_manifest_url(self.url, older))
        for name in files.names_in(files.join(self.url, SEGMENTS)):
            found = re.fullmatch(r"(\d+)-[0-9a-f]{12}", name)
            if found and int(found[1]) <= generation and f"{SEGMENTS}/{name}" not in kept:
                files.remove(files.join(self.url, SEGMENTS, name))


def _is_conflict(error: OSError) -> bool:
    """S3 answers 412 if the key exists, and 409 while another write of it, which may yet fail, is open."""
    response = getattr(error.__cause__, "response", None) or {}
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return isinstance(error, FileExistsError) or status in (409, 412)


@contextmanager
def transaction(url: str, kind: str, version: int, *, lasting: bool = False) -> Iterator[Transaction]:
    """Begin a change to a folder that is new, empty or of this kind. Without a commit it leaves no trace.

    A first generation replaces nothing, so it waits for the disk only if it is `lasting`.
    """
    existed = files.exists(url)
    if existed and not is_marked(url, kind) and _holds_other_files(url):
        raise InputError(f"{url} exists and is not a dtmpm {kind}. Choose another --out.")
    with ExitStack() as stack:
        if files.is_local(url):
            stack.enter_context(_locked(url))
        change = Transaction(url, kind, version, _newest(url) + 1, lasting)
        stack.callback(_clean_up, change, existed)
        if not is_marked(url, kind):
            write_group(url, {"dtmpm": kind}, durable=True)
        if not files.exists(files.join(url, SEGMENTS, "zarr.json")):
            write_group(files.join(url, SEGMENTS))
        yield change


def _holds_other_files(url: str) -> bool:
    system, path = files.filesystem(url)
    leftover = re.compile(r"\.lock|\.zarr\.json\.\w+\.partial")
    return system.isfile(path) or not all(map(leftover.fullmatch, files.names_in(url)))


@contextmanager
def _locked(url: str) -> Iterator[None]:
    """Turn a second local writer away at once. The system frees the lock when its holder dies."""
    os.makedirs(folder := files.absolute(url), exist_ok=True)
    lock = locket.lock_file(os.path.join(folder, _LOCK), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise JobError(f"Another job is writing to {url}. Run this one again when it has finished.") from None
    try:
        yield
    finally:
        lock.release()


def _clean_up(change: Transaction, existed: bool) -> None:
    if change.committed:
        return
    with suppress(OSError):
        for folder in change.folders:
            files.remove(files.join(change.url, folder))
        if files.exists(files.join(change.url, EMBEDDINGS)):  # The next attempt goes on from these.
            return
        others = set(files.names_in(files.join(change.url, SEGMENTS))) - {"zarr.json"}
        # On object storage, other folders may belong to a writer that is still at work.
        if not _newest(change.url) and (files.is_local(change.url) or not others):
            for name in (SEGMENTS, MANIFESTS, "zarr.json", _LOCK):
                files.remove(files.join(change.url, name))
            if not existed and files.is_local(change.url):
                os.rmdir(files.absolute(change.url))
