"""Keep what was worked out from the log, and say which rows have been answered since."""

from typing import Any, Generic, NamedTuple, TypeVar

from dtmpm.labeling.project.actions import LABEL
from dtmpm.labeling.project.database import Database

T = TypeVar("T")

_GROUND = (
    "SELECT (SELECT max(entry) FROM evidence), (SELECT max(run) FROM runs), "
    "(SELECT value FROM facts WHERE name = 'data_version'), "
    "(SELECT value FROM facts WHERE name = 'run_version')"
)


class Moment(NamedTuple):
    """The newest action, and all else that a project's audits and certificates rest on."""

    action: tuple[Any, ...]
    ground: tuple[Any, ...]

    @classmethod
    def of(cls, database: Database) -> "Moment":
        action = database.first("SELECT action, time, key FROM actions ORDER BY action DESC LIMIT 1")
        return cls(tuple(action or (0,)), tuple(database.query(_GROUND)[0]))


class Kept(NamedTuple, Generic[T]):
    moment: Moment
    value: T


def answered_between(database: Database, then: Moment, now: Moment) -> dict[int, bool] | None:
    """Return the rows that were answered, and if for the first time. None if more than that has happened."""
    if then == now:
        return {}
    actions = database.query("SELECT action, time, key, kind FROM actions WHERE action >= ?", then.action[0])
    # An action that was rolled back leaves its number to another.
    is_continued = then.ground == now.ground and actions and actions[0][:3] == then.action
    if not is_continued or any(action["kind"] != LABEL for action in actions[1:]):
        return None
    sql = (
        "SELECT row, NOT EXISTS (SELECT 1 FROM entries WHERE row = new.row AND action <= ?1) "
        "FROM entries AS new WHERE action > ?1"
    )
    return dict(map(tuple, database.query(sql, then.action[0])))
