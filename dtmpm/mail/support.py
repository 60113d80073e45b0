"""How far the labels support the verdict `spam`, and what would take it further."""

from collections.abc import Mapping

from dtmpm.core.arrays import Floats, Ints
from dtmpm.learners.base import HeldOut
from dtmpm.mail.labels import MailLabel, label_counts
from dtmpm.mail.state import Manifest
from dtmpm.mail.verdicts import Verdicts


def supported_cutoff(held_out: HeldOut, reasons: Ints, unlabeled: Floats) -> float:
    return 0.95


def advice(manifest: Manifest, verdicts: Verdicts, labels: Mapping[bytes, MailLabel]) -> list[str]:
    if not all(label_counts(labels).values()):
        return ["Verdicts need labels of both kinds: see `dtmpm mail suggest` and `dtmpm mail label`."]
    return []
