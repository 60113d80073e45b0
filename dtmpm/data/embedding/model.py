"""What a store or a fitted model records of the pretrained model that embeds its texts."""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from dtmpm.data.embedding.folders import DEFAULT_MODEL, EDITION, ModelFolder, find_model
from dtmpm.data.embedding.network import Network
from dtmpm.errors import InputError, Remedy

_loading = threading.Lock()


@dataclass(frozen=True)
class EmbeddingModel:
    """With `sparing`, the user lets the rows of a large table be labelled by their words alone."""

    name: str
    revision: str | None
    digest: str
    n_dimensions: int
    sparing: bool = False
    edition: int = 1
    in_pieces: bool = False

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "EmbeddingModel":
        """`all_rows`, which some records hold, asks for what is done unless `sparing` is set."""
        return cls(**{key: value for key, value in saved.items() if key != "all_rows"})

    @classmethod
    def named(cls, name: str | None, sparing: bool = False, in_pieces: bool = False) -> "EmbeddingModel":
        """Download the model if it is not on this machine."""
        folder = replace(find_model(name or DEFAULT_MODEL), in_pieces=in_pieces)
        network = _network(folder)
        return cls(
            folder.name, folder.revision, network.digest, network.n_dimensions, sparing, EDITION, in_pieces
        )

    def found_at(self, name: str) -> "EmbeddingModel":
        """Return the same model under another name, or refuse a different one."""
        folder = find_model(name, self.revision if name == self.name else None)
        moved = replace(self, name=folder.name, revision=folder.revision)
        moved.load()
        return moved

    def load(self) -> Network:
        network = _network(
            replace(find_model(self.name, self.revision, self.edition), in_pieces=self.in_pieces)
        )
        if network.digest != self.digest:
            raise InputError(
                f"{self.name} is not the embedding model that was used before: its digest is "
                f"{network.digest[:12]}, not {self.digest[:12]}. Vectors of two models do not compare.",
                Remedy("embedding_model", when="with the original, or start afresh with this one"),
            )
        return network


def _network(folder: ModelFolder) -> Network:
    """A process loads a model once, unless its files change."""
    paths = (*folder.weight_files, *folder.path.glob("**/*.json"))
    changed = tuple(path.stat().st_mtime_ns for path in paths)
    with _loading:
        return _loaded(folder, changed)


@lru_cache(maxsize=2)
def _loaded(folder: ModelFolder, changed: tuple[int, ...]) -> Network:
    return Network(folder)
