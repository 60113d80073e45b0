"""What guides a project's fits besides its labels: the descriptions of its classes."""

import warnings
from collections.abc import Mapping
from typing import Any

from dtmpm.data.labels.descriptions import checked_descriptions
from dtmpm.errors import DtmpmWarning, Remedy
from dtmpm.labeling.project.actions import Author
from dtmpm.labeling.project.class_names import require_class
from dtmpm.labeling.project.folder import Workspace


def describe_classes(space: Workspace, given: Mapping[str, str], author: Author) -> None:
    """Add the classes that are new, and keep the other descriptions."""
    if not (given := checked_descriptions(given.items())):
        return
    with space.db.transaction():
        space.log.add_classes(given, author)
        classes = space.log.classes()
        described = descriptions(space) | {require_class(classes, name): given[name] for name in given}
        space.db.note(descriptions={"action": space.log.head, "classes": described})
    if space.dataset.encoding.embedding is None:
        problem = "The descriptions are kept to be shown, but do not teach the model: no column is embedded."
        warnings.warn(
            DtmpmWarning(problem, Remedy("embed", when="with a column of text, and refresh")), stacklevel=4
        )


def descriptions(space: Workspace) -> dict[str, str]:
    """Return them under today's names. Of merged classes, that of the one which kept its name stands."""
    if not (noted := space.db.fact("descriptions")):
        return {}
    found: dict[str, str] = {}
    for then, text in noted["classes"].items():
        (name,) = space.log.renamed([then], since=noted["action"]) or [then]
        if name == then or name not in found:
            found[name] = text
    return {name: found[name] for name in space.log.classes() if name in found}


def guidance(space: Workspace) -> dict[str, Any]:
    """Return the fields of `FitOptions` that let a fit do without labels, or none if nothing guides it."""
    described = descriptions(space)
    if not described or space.dataset.encoding.embedding is None or len(classes := space.log.classes()) < 2:
        return {}
    return {"descriptions": {name: described.get(name, "") for name in classes}}
