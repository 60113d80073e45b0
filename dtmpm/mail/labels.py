"""A message's label, and how it was come by."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED
from dtmpm.core.origins import GIVEN
from dtmpm.mail.identity import pack_keys, unpack_keys

TOLD, CORRECTED, IMPLIED = range(3)
"""A label is TOLD by a command, CORRECTED by a move or a keyword, or IMPLIED by sending or answering."""


class MailLabel(NamedTuple):
    """`kind` is HAM or SPAM, and `origin` one of `core.origins`."""

    kind: int
    reason: int = TOLD
    origin: int = GIVEN


class LabelEntry(NamedTuple):
    """One line of the ledger. A label of the kind UNLABELED takes one back. `time` is empty if unknown."""

    key: bytes
    label: MailLabel
    time: str
    author: str


def labels_after(labels: Mapping[bytes, MailLabel], entries: Iterable[LabelEntry]) -> dict[bytes, MailLabel]:
    latest = {**labels, **{entry.key: entry.label for entry in entries}}
    return {key: label for key, label in latest.items() if label.kind != UNLABELED}


def ledger_to_arrays(entries: Sequence[LabelEntry]) -> dict[str, Any]:
    signatures: dict[tuple[str, str], int] = {}
    signed = [signatures.setdefault((entry.time, entry.author), len(signatures)) for entry in entries]
    return {
        "keys": pack_keys(entry.key for entry in entries),
        "labels": np.array([entry.label for entry in entries], np.int8).reshape(-1, 3),
        "signed": np.array(signed, np.int32),
        "signatures": list(map(list, signatures)),
    }


def ledger_from_arrays(stored: Mapping[str, Any]) -> list[LabelEntry]:
    rows = zip(unpack_keys(stored["keys"]), stored["labels"].tolist(), stored["signed"].tolist(), strict=True)
    return [LabelEntry(key, MailLabel(*label), *stored["signatures"][number]) for key, label, number in rows]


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
