"""Downloaded messages wait in a file, so that they are parsed like any others, by workers if need be."""

import os

from dtmpm.mail.catalog import Place
from dtmpm.mail.segments import Cluster, Stored
from dtmpm.mail.state import State

_SPOOL_BYTES = 2**28


class Spool:
    def __init__(self, state: State, cluster: Cluster) -> None:
        self._state, self._cluster = state, cluster
        self._stored: Stored | None = None
        self._known: set[bytes] | None = None
        self._waiting: list[Place] = []
        self._path, self._size = "", 0

    def keep(self, key: bytes, raw: bytes) -> None:
        if self._known is None:
            self._known = self.parsed().all_keys() - self.parsed().outdated_keys()
        if key in self._known:
            return
        self._path = self._path or self._state.path(f"{self._state.new_name()}/spool")
        with open(self._path, "ab") as file:
            file.write(raw)
        self._known.add(key)
        self._waiting.append(Place(self._path, self._size, len(raw), key))
        self._size += len(raw)
        if self._size >= _SPOOL_BYTES:
            self.parsed()

    def parsed(self) -> Stored:
        """Return the state's segments, with all that has been kept."""
        if self._stored is None:
            self._stored = Stored.of(self._state)
        if self._waiting:
            with self._cluster(self._size):
                self._stored = self._stored.extended(self._state, self._waiting)[0]
            os.remove(self._path)
            self._waiting, self._path, self._size = [], "", 0
        return self._stored
