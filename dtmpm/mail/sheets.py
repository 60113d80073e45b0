"""Labels that were typed into a sheet, or given on the labelling page."""

from itertools import repeat

from dtmpm.core.origins import ORIGINS
from dtmpm.errors import InputError
from dtmpm.mail.label import LabelRequest
from dtmpm.mail.verdicts import HAM, NAMES, SPAM


def requests_in(sheet: str) -> list[LabelRequest]:
    """A sheet names a message by the `id` of `dtmpm suggest`, or by the `source` of `mail suggest`."""
    from dtmpm.data.labels.files import read_label_files
    from dtmpm.data.readers.header import Header

    return [
        _request(sheet, name, label, origin)
        for file in read_label_files(sheet, Header((), id="source"), None)
        for name, label, origin in zip(
            file.ids, file.labels, file.marks.get("origin", repeat("")), strict=False
        )
        if label.strip()
    ]


def _request(sheet: str, name: str, label: str, origin: str) -> LabelRequest:
    kinds, origin = {NAMES[HAM]: HAM, NAMES[SPAM]: SPAM}, origin.strip().lower()
    if (kind := kinds.get(label.strip().lower())) is None:
        raise InputError(f"{sheet} labels {name} {label!r}. Write spam or ham, or leave it blank.")
    return LabelRequest(name, kind, ORIGINS.index(origin) if origin in ORIGINS else None)
