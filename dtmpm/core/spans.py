"""Which columns of a feature matrix belong together, and what they hold."""

from typing import NamedTuple

from dtmpm.core.arrays import Matrix, dense

TABLE_SPAN, WORDS_SPAN, VECTOR_SPAN = "table", "words", "vector"


class Span(NamedTuple):
    """Features `start` to `stop`. `name` is the column that they come from, and empty for the table.

    A "table" span holds numbers and indicators, a "words" span the hashed word counts of one text column,
    and a "vector" span the coordinates of one vector, which are all zero where a row has none.
    An `embedded` vector is made from the column's text when its row is first read, which is slow; if it
    is also `optional`, the user lets a learner label rows without it.
    """

    kind: str
    start: int
    stop: int
    name: str = ""
    embedded: bool = False
    optional: bool = False

    def of(self, X: Matrix) -> Matrix:
        """Return these features of some rows: words as they are, and the others dense."""
        part = X if (self.start, self.stop) == (0, X.shape[1]) else X[:, self.start : self.stop]
        return part if self.kind == WORDS_SPAN else dense(part)
