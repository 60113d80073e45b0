"""A message's label, and how it was come by."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.origins import GIVEN
from dtmpm.mail.identity import pack_keys, unpack_keys

TOLD, CORRECTED, IMPLIED = range(3)
"""A label is TOLD by a command, CORRECTED by a move or a keyword, or IMPLIED by sending or answering."""


class MailLabel(NamedTuple):
    """`kind` is HAM or SPAM, and `origin` one of `core.origins`."""

    kind: int
    reason: int = TOLD
    origin: int = GIVEN


def label_counts(labels: Mapping[bytes, MailLabel]) -> dict[str, int]:
    spam = sum(label.kind for label in labels.values())
    return {"ham": len(labels) - spam, "spam": spam}


def labels_to_arrays(labels: Mapping[bytes, MailLabel]) -> dict[str, Any]:
    kinds, reasons, origins = np.array(list(labels.values()), np.int8).reshape(-1, 3).T
    return {"keys": pack_keys(labels), "labels": kinds, "reasons": reasons, "origins": origins}


def labels_from_arrays(stored: Mapping[str, Any] | None) -> dict[bytes, MailLabel]:
    if stored is None:
        return {}
    columns = [stored[name].tolist() for name in ("labels", "reasons", "origins") if name in stored]
    return dict(zip(unpack_keys(stored["keys"]), map(MailLabel, *columns), strict=True))
