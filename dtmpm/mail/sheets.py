"""Labels that were typed into a sheet, or given on the labelling page."""

import re
from collections.abc import Iterable
from itertools import repeat
from typing import TYPE_CHECKING

from dtmpm.core.origins import ORIGINS
from dtmpm.errors import InputError
from dtmpm.mail.label import LabelRequest
from dtmpm.mail.verdicts import HAM, NAMES, SPAM

if TYPE_CHECKING:
    from dtmpm.data.labels.files import LabelFile

_OF_EXPORT = ("verdict", "spam_probability", "generation")
_CERTAIN = re.compile(r"[01]([.,]0*)?")


def requests_in(sheet: str) -> list[LabelRequest]:
    """A sheet names a message by the `id` of `dtmpm suggest`, or by the `source` of `mail suggest`."""
    from dtmpm.data.labels.files import read_label_files
    from dtmpm.data.readers.header import Header

    requests = []
    for file in read_label_files(sheet, Header((*_OF_EXPORT, "message_id"), id="source"), None):
        origins = file.marks.get("origin", repeat(""))
        has_ids = "message_id" in file.shown.column_names
        message_ids = file.shown["message_id"].to_pylist() if has_ids else repeat("")
        rows = zip(file.ids, file.labels, origins, _echoes(file), message_ids, strict=False)
        for name, label, origin, is_echo, message_id in rows:
            if label.strip():
                request = _request(sheet, name, label, origin)
                requests.append(request._replace(may_be_echo=is_echo, message_id=message_id.strip("<> ")))
    return requests


def _echoes(file: "LabelFile") -> Iterable[bool]:
    """Say of each row whether an export wrote its label. An old export must not undo later corrections."""
    if not {"verdict", "spam_probability"} <= set(file.shown.column_names):
        return repeat(file.ids_are_ours and not file.marks)
    return [
        row["verdict"] == label and bool(_CERTAIN.fullmatch(row["spam_probability"]))
        for row, label in zip(file.shown.to_pylist(), file.labels, strict=True)
    ]


def _request(sheet: str, name: str, label: str, origin: str) -> LabelRequest:
    kinds, origin = {NAMES[HAM]: HAM, NAMES[SPAM]: SPAM}, origin.strip().lower()
    if (kind := kinds.get(label.strip().lower())) is None:
        raise InputError(f"{sheet} labels {name} {label!r}. Write spam or ham, or leave it blank.")
    return LabelRequest(name, kind, ORIGINS.index(origin) if origin in ORIGINS else None)
