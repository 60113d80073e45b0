"""The errors and warnings that users are meant to read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple


class Remedy(NamedTuple):
    """An option that would put things right, the value to give it if that is known, and when it helps."""

    option: str
    value: str | Literal[True] | None = None  # True turns a switch on.
    when: str = ""


def as_flag(remedy: Remedy) -> str:
    """Word a remedy for the command line."""
    value = remedy.value
    shown = f"={value[:60]!r}" if isinstance(value, str) else ""
    return f"pass --{remedy.option.replace('_', '-')}{shown}"


def as_argument(remedy: Remedy) -> str:
    """Word a remedy for a Python function that takes the options as keywords."""
    value = remedy.value
    return f"pass {remedy.option}=" + (repr(value[:60]) if isinstance(value, str) else str(value or ""))


_WORDING: ContextVar[Callable[[Remedy], str]] = ContextVar("wording", default=as_flag)


class Advice(Exception):
    """A problem, and remedies that each face words in its own terms: by default, the command line's.

    >>> print(Advice("Row 3 holds 'n.k.'.", Remedy("missing", "n.k.", "if it marks a gap")))
    Row 3 holds 'n.k.'. Pass --missing='n.k.' if it marks a gap.
    """

    def __init__(self, problem: str = "", *remedies: Remedy) -> None:
        super().__init__(problem, *remedies)
        self.problem, self.remedies, self.word = problem, remedies, _WORDING.get()

    def worded(self, word: Callable[[Remedy], str]) -> str:
        if not self.remedies:
            return str(self.problem)
        fixes = ", or ".join(dict.fromkeys(f"{word(fix)} {fix.when}".rstrip() for fix in self.remedies))
        is_sentence = self.problem.endswith((".", "?"))
        return f"{self.problem} {fixes[0].upper() + fixes[1:] if is_sentence else fixes}."

    def __str__(self) -> str:
        return self.worded(self.word)


@contextmanager
def wording(word: Callable[[Remedy], str]) -> Iterator[None]:
    """Word the remedies of the errors and warnings that arise in a block, or in a decorated function.

    >>> with wording(as_argument):
    ...     print(Advice("Which is the id?", Remedy("id", "key")))
    Which is the id? Pass id='key'.
    """
    token = _WORDING.set(word)
    try:
        yield
    except Advice as advice:
        advice.word = word  # It may come from a worker.
        raise
    finally:
        _WORDING.reset(token)


class InputError(Advice, ValueError):
    """Bad input or usage. The message names the file, row or option, and the fix."""


class SettingError(InputError):
    """A learner's setting has a bad value. A face puts its own name for `setting` before the `complaint`."""

    def __init__(self, setting: str, complaint: str) -> None:
        super().__init__(f"{setting} {complaint}")
        self.args = self.setting, self.complaint = setting, complaint


class JobError(RuntimeError):
    """The input is fine but the job cannot go on: the cluster, the disk or the storage failed."""


class DamagedDataError(JobError):
    """A stored chunk is missing, truncated or altered."""


class DriftError(JobError):
    """New rows are too unlike those that the model was fitted on, and the user asked to stop at that."""


class DtmpmWarning(Advice, UserWarning):
    """A result was produced, but there is reason to doubt it."""
