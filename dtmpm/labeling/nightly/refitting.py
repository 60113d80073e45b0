"""When a night refits the model, which reads every row, and which classes it then looks for again."""

from typing import Any

from dtmpm.labeling.certificate import carried_certificate
from dtmpm.labeling.nightly.settling import replies
from dtmpm.labeling.nights import NOVEL, dropped_nights
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.extension import rows_by_night
from dtmpm.runs.run import Run

_ANNOUNCED = "announced"
_WRONG_SHARE = 0.002  # A refit waits until this share of the rows may gain by it.
_WEIGHED_NIGHTS = 20
_MORE_LABELS, _MUCH_REVIEW = 1.25, 0.05


def refit(space: Workspace) -> Run:
    """Accepted rows are open again if they now seem to be of a class that the first night did not know."""
    nights = space.ledger.nights()
    old = space.log.renamed(nights[0].classes, since=nights[0].action) if nights else None
    return signoff.refit(space, recalled=[name for name in space.log.classes() if old and name not in old])


def new_classes(space: Workspace, run: Run) -> list[str]:
    """Return those that the last update's model did not know, even if someone has fitted another since."""
    noted = space.db.fact(_ANNOUNCED) or _classes_of(space, run)
    known = space.log.renamed(noted["classes"], since=noted["action"])
    return [name for name, count in space.log.counts().items() if count and known and name not in known]


def note_classes(space: Workspace, run: Run) -> None:
    if space.db.fact(_ANNOUNCED) != (classes := _classes_of(space, run)):
        space.db.note(**{_ANNOUNCED: classes})


def _classes_of(space: Workspace, run: Run) -> dict[str, Any]:
    return {"classes": list(run.classes), "action": space.last_fit["action"]}


def needs_refit(space: Workspace, run: Run, stored: Run) -> bool:
    """`run` is the `stored` one with the new rows. A refit also stores what its own audits accepted."""
    return (
        run.summary["input"]["identity"] != space.about["identity"]
        or bool(space.ledger.certificates(stored))
        or _has_other_classes(space, run)
        or has_lost_rows(space, run)
        or _pays(space, run)
        or (not run.manifest.get("certificate") and not space.ledger.nights() and signoff.is_behind(space))
    )


def has_lost_rows(space: Workspace, run: Run) -> bool:
    """Whether some frozen rows can no longer be accepted. A refit frees them."""
    is_void = "certificate" in run.manifest and run.manifest["certificate"] is None
    return is_void or bool(dropped_nights(run.waiting, space.ledger.nights(), space.ledger.verdicts()))


def _has_other_classes(space: Workspace, run: Run) -> bool:
    """Whether a class has been split, merged, or corrected away, as a slip is.

    Nights that are judged under a merge must be accepted in a run that falls if the merge is undone.
    """
    names, counts = space.ledger.class_names(run), space.log.counts()
    if names is None or len(set(names)) < len(names):
        return True
    return any(
        n and not counts.get(name) for name, n in zip(names, run.summary["labeled_counts"], strict=True)
    )


def _pays(space: Workspace, run: Run) -> bool:
    """Whether the answers since the fit have shown enough that the model does not know."""
    record, nights = space.last_fit, space.ledger.nights()[-_WEIGHED_NIGHTS:]
    n_rows, n_labels = run.summary["rows"], sum(space.log.counts().values())
    if n_labels > _MORE_LABELS * run.summary["labeled"] and _n_open(run) - n_labels > _MUCH_REVIEW * n_rows:
        return True
    surprises = [
        reply.asked
        for night in nights
        if night.numbering == space.numbering
        for reply in replies(space, night)
        if reply.entry and reply.entry.label and reply.entry.action > record["action"] and not reply.is_right
    ]
    # The rows around a novel one are no longer held once it is answered, so the model must know the answer.
    is_new_kind = any(each.kind == NOVEL for each in surprises)
    return is_new_kind or sum(each.weight for each in surprises) >= _WRONG_SHARE * n_rows


def _n_open(run: Run) -> int:
    """Count the rows that a night has met and not frozen."""
    certificate, n_waiting = carried_certificate(run), sum(map(rows_by_night(run).__getitem__, run.waiting))
    n_met = sum(note["size"] for note in run.manifest["blocks"] if "met" in note)
    return n_met - n_waiting - (certificate.accepted if certificate else 0)
