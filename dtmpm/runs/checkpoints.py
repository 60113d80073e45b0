"""A learner's state between passes, kept in the unfinished run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from dtmpm import files
from dtmpm.runs.archives import read_archive, write_archive

_FORMAT = "dtmpm-checkpoint"
_VERSION = 1


@dataclass(frozen=True)
class StoredCheckpoint:
    """Each state is one archive, replaced whole. It may hold whatever a model file may."""

    url: str

    def load(self, name: str) -> Mapping[str, Any] | None:
        try:
            return read_archive(self._file(name), _FORMAT, _VERSION)
        except FileNotFoundError:
            return None

    def save(self, name: str, state: Mapping[str, Any]) -> None:
        write_archive(self._file(name), _FORMAT, _VERSION, state)

    def _file(self, name: str) -> str:
        return files.join(self.url, quote(name, safe="") + ".zip")
