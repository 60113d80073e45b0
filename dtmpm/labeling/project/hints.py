"""A project's hints. They are kept by id, so they follow their rows through any change of the data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dtmpm.data.labels.answers import label_rule
from dtmpm.data.labels.classes import class_numbers
from dtmpm.data.labels.hint_classes import hinted_classes
from dtmpm.data.labels.hint_places import placed
from dtmpm.data.labels.hints import HINTS_FOLDER, Hints
from dtmpm.labeling.project.actions import START, Author
from dtmpm.labeling.project.folder import Workspace


def add_hints(
    space: Workspace, given: pa.Table | Sequence[str], charset: str | None = None
) -> tuple[int, list[str]]:
    """Lay a table or some files over the earlier hints. Return how many rows have one, and any doubts."""
    with space.lock(), space.cluster(__name__):
        dataset, log = space.dataset, space.log
        hints = earlier = project_hints(space) or Hints(space.path(HINTS_FOLDER))
        if isinstance(given, pa.Table):
            hints = hints.with_table(given, log.classes())
        else:
            hints = hints.with_files(given, dataset, charset, log.classes())
        with placed(hints, dataset.source()) as counted:
            count = counted.n_found
        labeled = dict.fromkeys(log.classes(), 0) | log.counts()
        is_settled = space.db.fact("strict") or space.db.fact("descriptions") or earlier.shards
        hints = replace(hints, classes=log.classes() if is_settled and len(labeled) > 1 else None)
        # Later hints may be for rows that are yet to come.
        new = Counter(hints.counts) - Counter(earlier.counts) if earlier.shards else counted.of_rows.counts
        names, doubts = hinted_classes(replace(hints, counts=new), labeled, label_rule(dataset).unlabeled)
        with space.db.transaction():
            log.add_classes(log.never_named(names), Author(START), kind=START)
            space.db.note(hints=hints.to_json() | {"classes": log.classes(), "action": log.head})
    return count, list(map(str, doubts))


def project_hints(space: Workspace) -> Hints | None:
    """Return them under today's names. They can name only the project's classes."""
    if not (noted := space.db.fact("hints")):
        return None
    then, renamed = noted["classes"], dict(noted["renamed"])
    if (today := space.log.renamed(then, since=noted["action"]) or then) != then:
        numbers = class_numbers([renamed.get(each, each) for each in noted["counts"]], then)
        pairs = zip(noted["counts"], numbers, strict=True)
        renamed |= {each: today[at] for each, at in pairs if at >= 0 and today[at] != then[at]}
    return Hints(space.path(HINTS_FOLDER), noted["shards"], noted["counts"], space.log.classes(), renamed)
