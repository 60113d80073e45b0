"""The terms that a project works towards, kept in it so that every tab and program sees the same."""

from dataclasses import replace
from typing import Any

from dtmpm.labeling.project.class_names import require_class
from dtmpm.labeling.project.folder import Workspace
from dtmpm.trust.risk import WHOLE_TABLE, Terms


def keep_terms(space: Workspace, terms: Terms) -> None:
    classes = space.log.classes()
    terms = terms.renamed({name: require_class(classes, name) for name in terms.classes})
    space.db.note(
        terms={"terms": vars(terms), "action": space.log.head, "audits": len(space.ledger.audits())}
    )


def project_terms(space: Workspace) -> Terms:
    """Return those that were kept or those of the last audit, whichever came later."""
    kept, audits = space.db.fact("terms"), space.ledger.audits()
    if not kept or kept["audits"] < len(audits):
        return audits[-1].terms if audits else WHOLE_TABLE
    terms = Terms(**kept["terms"])
    names = space.log.renamed(terms.classes, since=kept["action"]) or terms.classes
    return terms.renamed(dict(zip(terms.classes, names, strict=True)))


def goal_with(space: Workspace, **given: Any) -> Terms:
    """Return the goal that was set, or else the default, with those of its terms replaced that are given."""
    goal = project_terms(space) if space.db.fact("terms") else WHOLE_TABLE
    return replace(goal, **{name: value for name, value in given.items() if value is not None})
