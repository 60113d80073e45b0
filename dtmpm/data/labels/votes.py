"""What stands for a row that has several answers: one rule for labels files, a project's log and audits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

DISPUTED = "disputed"  # The mark of a sheet of ties, which holds who said what.


class Vote(NamedTuple):
    """One answer. Without a `label` it is a skip. One that `settles` was asked for because of a tie."""

    label: str | None
    annotator: str = ""
    settles: bool = False


Votes = Mapping[int, Sequence[Vote]]  # By row, the oldest first.


class Poll(NamedTuple):
    """The label that stands, each person's answer that `counts`, and who decides if those are level."""

    label: str | None = None
    counts: Mapping[str, str] = {}
    arbiter: Vote | None = None

    @property
    def is_tied(self) -> bool:
        return self.label is None and bool(self.counts)

    def after(self, vote: Vote) -> "Poll":
        """An answer without a name settles a tie, and otherwise corrects all that went before."""
        is_settling = self.is_tied and vote.label is not None and (vote.settles or not vote.annotator)
        if not vote.annotator and not self.is_tied:
            return Poll(vote.label)
        is_arbiter = self.arbiter is not None and self.arbiter.annotator == vote.annotator
        arbiter = vote if is_settling or is_arbiter else self.arbiter
        counts = latest([vote], self.counts)
        label = majority(counts.values())
        return Poll(arbiter.label if label is None and arbiter else label, counts, arbiter)

    def __str__(self) -> str:
        return "; ".join(f"{name}: {label}" for name, label in self.counts.items())


def poll(votes: Iterable[Vote]) -> Poll:
    """Count a row's answers, the oldest first.

    >>> tie = [Vote("spam", "ann"), Vote("ham", "bob")]
    >>> [poll([*tie, *more]).label for more in ([], [Vote("ham", "cy")], [Vote("spam", "ann", True)])]
    [None, 'ham', 'spam']
    """
    found = Poll()
    for vote in votes:
        found = found.after(vote)
    return found


def latest(votes: Iterable[Vote], earlier: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return each named person's last answer. A skip takes theirs back."""
    said = {**(earlier or {}), **{vote.annotator: vote.label for vote in votes if vote.annotator}}
    return {name: label for name, label in said.items() if label is not None}


def majority(labels: Iterable[str]) -> str | None:
    """Return the label that more people gave than any other."""
    top = Counter(labels).most_common(2)
    return top[0][0] if top and (len(top) == 1 or top[0][1] > top[1][1]) else None


def ties(votes: Votes) -> dict[int, Poll]:
    return {row: found for row in sorted(votes) if (found := poll(votes[row])).is_tied}


def annotator_name(name: str | None) -> str:
    """Ann, ann and the file ANN.csv are one person."""
    return " ".join((name or "").split()).lower()
