"""Model files."""

from collections.abc import Mapping
from typing import Any

from dtmpm.learners.model import Model
from dtmpm.runs.archives import read_archive, write_archive

MODEL_FORMAT = "dtmpm-model"
MODEL_VERSION = 3


def write_model(url: str, model: Model, about: Mapping[str, Any]) -> None:
    """Save a model, whole or not at all. `about` may hold JSON values and arrays, at any depth."""
    write_archive(url, MODEL_FORMAT, MODEL_VERSION, {"model": model.to_stored(), "about": about})


def read_model(url: str) -> tuple[Model, dict[str, Any]]:
    """Return the model and the `about` that was saved with it."""
    content = read_archive(url, MODEL_FORMAT, MODEL_VERSION)
    return Model.from_stored(content["model"]), content["about"]
