"""The terms that a project works towards, kept in it so that every tab and program sees the same."""

from dataclasses import replace
from typing import Any

from dtmpm.labeling.project.class_names import require_class
from dtmpm.labeling.project.folder import Workspace
from dtmpm.trust.risk import WHOLE_TABLE, Terms


def keep_terms(space: Workspace, terms: Terms) -> None:
    classes = space.log.classes()
    terms = _renamed(terms, [require_class(classes, name) for name in _names(terms)])
    space.db.note(
        terms={"terms": vars(terms), "action": space.log.head, "audits": len(space.ledger.audits())}
    )


def project_terms(space: Workspace) -> Terms:
    """Return those that were kept or those of the last audit, whichever came later."""
    kept, audits = space.db.fact("terms"), space.ledger.audits()
    if not kept or kept["audits"] < len(audits):
        return audits[-1].terms if audits else WHOLE_TABLE
    terms = Terms(**kept["terms"])
    return _renamed(terms, space.log.renamed(_names(terms), since=kept["action"]) or _names(terms))


def goal_with(space: Workspace, **given: Any) -> Terms:
    """Return the goal that was set, or else the default, with those of its terms replaced that are given."""
    goal = project_terms(space) if space.db.fact("terms") else WHOLE_TABLE
    return replace(goal, **{name: value for name, value in given.items() if value is not None})


def _names(terms: Terms) -> list[str]:
    return list({**terms.min_precision, **terms.min_recall})


def _renamed(terms: Terms, names: list[str]) -> Terms:
    now = dict(zip(_names(terms), names, strict=True))
    return replace(
        terms,
        min_precision={now[name]: least for name, least in terms.min_precision.items()},
        min_recall={now[name]: least for name, least in terms.min_recall.items()},
    )
