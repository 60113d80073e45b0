"""The sample of an archive that its spam model and its topic model share."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from dtmpm.mail.labels import MailLabel
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State

if TYPE_CHECKING:
    from dtmpm.learners.auto.examples import Examples
    from dtmpm.learners.auto.pool import Pool


class SharedPool:
    """Nothing is read until a model is to be fitted."""

    def __init__(self, state: State, stored: Stored, wanted: Collection[bytes]) -> None:
        self._state, self._stored, self._wanted = state, stored, wanted
        self._pool: Pool | None = None

    @cached_property
    def rows(self) -> MessageRows:
        return self.rows_of(self._wanted)

    def rows_of(self, keys: Collection[bytes]) -> MessageRows:
        return MessageRows.of(self._state, self._stored, keys)

    def with_examples(
        self, labels: Mapping[bytes, MailLabel], n_classes: int = 2
    ) -> tuple["Pool", "Examples"]:
        from dtmpm.learners.auto.pool import draw_pool_and_examples

        pool, examples = draw_pool_and_examples(self.rows.source(labels, n_classes), seed=0)
        self._pool = self._pool or pool  # The same rows as before, and that one has its views.
        return self._pool, examples
