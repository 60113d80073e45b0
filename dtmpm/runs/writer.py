"""Write a run so that, wherever the writer is killed, readers find the old run or the new one.

Each attempt writes into a folder of its own, and one rename of the manifest makes it the run.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from dtmpm import files
from dtmpm.data.store.arrays import write_group
from dtmpm.errors import DamagedDataError, InputError, JobError
from dtmpm.learners.base import Hooks
from dtmpm.learners.hints import SourceHints
from dtmpm.learners.model import Model
from dtmpm.runs.checkpoints import StoredCheckpoint
from dtmpm.runs.models import write_model
from dtmpm.runs.run import (
    MANIFEST,
    MODEL,
    RUN_FORMAT,
    RUN_VERSION,
    UNFINISHED,
    Run,
    read_document,
    write_block,
)

_LEFTOVER = re.compile(r"(fit|checkpoints)-[0-9a-f]{12}|\.(run|unfinished)\.json\.\w+\.partial")
_HEADER = {"format": RUN_FORMAT, "version": RUN_VERSION}


@contextmanager
def writing_run(url: str, *, overwrite: bool = False, resume: bool = False) -> Iterator["RunWriter"]:
    """Claim `url`. Bad or damaged input leaves it as it was; other failures leave checkpoints."""
    writer = RunWriter(files.absolute(url), overwrite=overwrite, resume=resume)
    try:
        writer.claim()
        yield writer
    except BaseException as error:
        with suppress(OSError):
            # A checkpoint may rest on a sample of the very rows that have now proved damaged.
            if writer.abandon(keep_checkpoints=not isinstance(error, InputError | DamagedDataError)):
                error.add_note("Repeat `dtmpm fit` with --resume to go on from the last checkpoint.")
        raise


class RunWriter:
    """A `job` is what a checkpoint is good for: {"data": the input's identity, "options": {...}}."""

    def __init__(self, url: str, *, overwrite: bool, resume: bool) -> None:
        self.url, self.overwrite, self.resume = url, overwrite, resume
        self.name = f"fit-{uuid.uuid4().hex[:12]}"
        self.folder = files.join(url, self.name)
        self.marker = files.join(url, UNFINISHED)
        self._existed = files.exists(url)
        self._finished = read_document(url, MANIFEST)
        self._earlier = read_document(url, UNFINISHED)
        self._state: dict[str, Any] = {"job": None, "checkpoints": None, **(self._earlier or {})}
        self._begun = False
        if self._finished is not None and not (overwrite or resume):
            raise InputError(f"{url} already holds a run. Choose another --out, or add --overwrite.")
        unclaimed = self._existed and self._finished is None and self._earlier is None
        if unclaimed and not all(map(_LEFTOVER.fullmatch, files.names_in(self.url))):
            raise InputError(f"{url} exists and is not a run, so it is left alone. Choose another --out.")

    def claim(self) -> None:
        """Mark the folder as a run before anything else goes into it."""
        files.write_json(self.marker, {**self._state, **_HEADER, "writer": self.name}, durable=True)

    @property
    def resumed_options(self) -> dict[str, Any]:
        job = self._state["job"] or (self._finished or {}).get("job")
        return dict(job["options"]) if self.resume and job else {}

    def begin(self, job: dict[str, Any]) -> Run | None:
        """Start or resume the fit. Return the run if resuming finds it already finished."""
        if self.resume and self._finished is not None and not _difference(self._finished["job"], job):
            return self._finish(self._finished)
        if self.resume and self._state["job"] is not None:
            _require_same(self.url, self._state["job"], job)
        elif self._finished is not None and not self.overwrite:
            _require_same(self.url, self._finished["job"], job)
        else:
            self._state = {"job": job, "checkpoints": self.name.replace("fit", "checkpoints")}
        self._require_claim()
        self._begun = True
        self.claim()
        self._sweep(self.name, self._state["checkpoints"], self._finished and self._finished["folder"])
        write_group(self.folder)
        return None

    @property
    def sink(self) -> Callable[..., None]:
        return partial(write_block, self.folder)

    def hooks(self, hints: SourceHints | None = None) -> Hooks:
        checkpoint = StoredCheckpoint(files.join(self.url, self._state["checkpoints"]))
        return Hooks(partial(self.sink, hints=hints.stored) if hints else self.sink, checkpoint, hints)

    def blocks(self, sizes: Sequence[int]) -> list[dict[str, Any]]:
        """Collect what the workers noted about the blocks that they wrote."""
        self._require_claim()
        filesystem, folder = files.filesystem(self.folder)
        paths = [f"{folder}/{index}/zarr.json" for index, size in enumerate(sizes) if size]
        notes = filesystem.cat_ranges(paths, None, None, on_error="raise")
        return [json.loads(note)["attributes"] for note in notes]

    def preview(self, model: Model, about: dict[str, Any], content: dict[str, Any]) -> Run:
        """Return the run that `commit` would make, so that its blocks can be read beforehand."""
        run = Run(self.url, {"folder": self.name, **content})
        vars(run)["model_file"] = model, about
        return run

    def commit(self, model: Model, about: dict[str, Any], content: dict[str, Any]) -> Run:
        write_model(files.join(self.folder, MODEL), model, about)
        manifest = {**_HEADER, "folder": self.name, "job": self._state["job"], "url": self.url, **content}
        if self._finished is not None:
            files.sync_folder(self.folder)
        self._require_claim()
        files.write_json(files.join(self.url, MANIFEST), manifest, durable=True)
        return self._finish(manifest)

    def abandon(self, *, keep_checkpoints: bool) -> bool:
        """Remove what this attempt wrote, and say whether a fit is left to resume."""
        manifest = read_document(self.url, MANIFEST)
        if manifest is not None and manifest["folder"] == self.name:
            return False
        files.remove(self.folder)
        if self._has_claim():
            if self._begun and keep_checkpoints:
                return True
            if self._earlier is not None and not self._begun:
                files.write_json(self.marker, self._earlier)
                return False
            self._sweep(manifest and manifest["folder"])
            files.remove(self.marker)
        if not self._existed and not files.names_in(self.url):
            files.remove(self.url)
        return False

    def _finish(self, manifest: dict[str, Any]) -> Run:
        self._sweep(manifest["folder"])
        files.remove(self.marker)
        return Run(self.url, manifest)

    def _has_claim(self) -> bool:
        return (read_document(self.url, UNFINISHED) or {}).get("writer") == self.name

    def _require_claim(self) -> None:
        if not self._has_claim():
            raise JobError(f"Another fit has started to write {self.url}. Give each fit its own --out.")

    def _sweep(self, *kept: Any) -> None:
        """Remove what earlier attempts left, and nothing that anyone else has put here."""
        for name in files.names_in(self.url):
            if name not in kept and _LEFTOVER.fullmatch(name):
                with suppress(OSError):  # A task of a killed fit may still be writing there.
                    files.remove(files.join(self.url, name))


def _difference(earlier: dict[str, Any], job: dict[str, Any]) -> str | None:
    """A newer version is none, and neither is a setting that the earlier one lacked."""
    before, now = earlier["options"], job["options"]
    for name in before:
        if name != "dtmpm" and before[name] != now.get(name):
            return f"with other options: {name} was {before[name]!r}, not {now.get(name)!r}"
    return "on other data or labels" if earlier["data"] != job["data"] else None


def _require_same(url: str, earlier: dict[str, Any], job: dict[str, Any]) -> None:
    if difference := _difference(earlier, job):
        raise InputError(
            f"Cannot resume {url}, which was begun {difference}. "
            "Repeat the original command, or start afresh with --overwrite in place of --resume."
        )
