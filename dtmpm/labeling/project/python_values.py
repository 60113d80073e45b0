"""Turn the values that a program gives `Project` into what files and options would have given."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import spell_number
from dtmpm.errors import InputError
from dtmpm.trust.risk import Terms


def as_table_options(options: Mapping[str, Any]) -> TableOptions:
    defaults = {field.name: field.default for field in fields(TableOptions)}
    if unknown := options.keys() - defaults.keys():
        raise TypeError(f"Project takes no argument {min(unknown)!r}. Its options are {', '.join(defaults)}.")
    if options.get("embed") is True:
        options = {**options, "embed": "text"}
    values: dict[str, Any] = {
        n: as_list(value) if defaults[n] == () else value for n, value in options.items()
    }
    return TableOptions(**values)


def indexed_by_id(given: Any, column: str | None) -> Any:
    """A frame may hold its ids under the name that the data gives them. Its index then means nothing."""
    if isinstance(given, pd.DataFrame) and column in given and column != given.index.name:
        return given.drop(columns=[column, "id"], errors="ignore").set_axis(
            pd.Index(given[column], name="id")
        )
    return given


def labels_by_id(labels: Any, *, corrects: bool = False) -> dict[str, str]:
    """Two labels for one id are refused, unless the later `corrects` the earlier."""
    if isinstance(labels, pd.DataFrame) and "label" in labels:
        labels = _said_by_people(labels)
        labels = (labels.set_index("id") if "id" in labels and labels.index.name != "id" else labels)["label"]
    if not isinstance(labels, Mapping | pd.Series):
        raise InputError(
            "Give the labels as {id: label}, a series, a frame with a column 'label', or a sheet."
        )
    given: dict[str, str] = {}
    for id_, label in ((spelt(id_), spelt(label)) for id_, label in labels.items()):
        if corrects and label_key(label):
            given[id_] = label
        if label_key(label) and label_key(given.setdefault(id_, label)) != label_key(label):
            raise InputError(f"Id {id_!r} is given two labels, {given[id_]!r} and {label!r}. Keep one.")
    return given


def hints_table(guesses: Any) -> pa.Table:
    if isinstance(guesses, Mapping | pd.Series):
        guesses = pd.Series(guesses).to_frame("label")
    if not isinstance(guesses, pd.DataFrame) or "label" not in guesses:
        raise InputError("Give the hints as a frame with a column 'label', a series, {id: label} or a file.")
    has_ids = "id" in guesses and guesses.index.name != "id"
    columns = {"id": guesses["id"] if has_ids else guesses.index.to_series()}
    columns |= {name: guesses[name] for name in ("label", "probability") if name in guesses}
    return pa.table(
        {
            name: pa.array(
                values if pd.api.types.is_integer_dtype(values) else values.astype(object).map(spelt)
            )
            for name, values in columns.items()
        }
    )


def usable_labels(labels: Any) -> dict[str, str]:
    """An oracle's bad answer costs its own row, and not the batch."""
    if isinstance(labels, Mapping | pd.Series):
        labels = {id_: label for id_, label in labels.items() if pd.api.types.is_scalar(label)}
    return {} if labels is None else labels_by_id(labels)


def as_terms(max_error: float, confidence: float, scope: str, *floors: Mapping[Any, float] | None) -> Terms:
    by_name = ({spelt(name): float(least) for name, least in (each or {}).items()} for each in floors)
    return Terms(float(max_error), float(confidence), scope, *by_name)


def _said_by_people(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave the model's guesses out of an export."""
    if not {"score", "probability"} <= set(frame):
        return frame
    if mark := next((name for name in ("status", "source") if name in frame), None):
        return frame[frame[mark].isin(["given", "audited"])]
    raise InputError(
        "That is an export, whose labels are the model's. Give only the labels that people chose."
    )


def as_list(values: Any) -> list[Any]:
    """One string is one value, not its letters."""
    return [] if values is None else list(values) if pd.api.types.is_list_like(values) else [values]


def spelt(value: Any) -> str:
    """Spell a label or an id as a file would."""
    if not pd.api.types.is_scalar(value):
        raise InputError(f"A label or an id must be a string, a number or a truth value, not {value!r}.")
    if pd.isna(value):
        return ""
    return spell_number(float(value)) if isinstance(value, float | np.floating) else str(value)
