"""Put the planner's batches to an oracle, a function or a program, until the table is finished."""

import csv
import io
import json
import math
import shlex
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dtmpm.core.origins import ORIGINS, RANDOM
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted
from dtmpm.errors import DtmpmWarning, InputError, JobError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.ledger import ORACLE
from dtmpm.labeling.project.actions import Author
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.answers import record
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.planner import DONE, REVIEW, NextStep, Planner
from dtmpm.labeling.project.signoff import can_fit
from dtmpm.trust.risk import Terms

_ROWS_AT_ONCE = 100  # What an oracle that crashes can lose.
_TRIES = 3
_MANY_UNANSWERED, _PROBED_ROWS = 10, 3
_LONGEST_SEARCH = 1_000  # Answers in one call without a second class.
_LONGEST_NEW_CLASS = 60


class Oracle(NamedTuple):
    """`ask(ids, values, step)` yields ids with their labels. Those that come before a failure are kept."""

    name: str
    ask: Callable[[list[str], pa.Table, NextStep], Iterator[tuple[str, str]]]


def finish(
    space: Workspace,
    advisor: Advisor,
    oracle: Oracle,
    terms: Terms,
    budget: int | None = None,
    seed: int | None = None,
    tell: Callable[[NextStep], None] = lambda _: None,
) -> Certificate:
    """At the `budget` of rows to ask about, end with the best certificate that holds."""
    if budget is not None and budget < 1:
        raise InputError(f"The budget is a number of rows to ask about, at least 1, not {budget}.")
    interview = _Interview(space, advisor, oracle, math.inf if budget is None else budget)
    planner = Planner(space, advisor, terms, seed, interview.author.name)
    interview.require_classes(terms.classes)
    warned: set[str | None] = set()  # The cost changes once a class that had no label has one.
    with space.cluster(__name__):
        while (left := interview.left) > 0 and (step := planner.step(left)).kind != DONE:
            if interview.n_asked >= _LONGEST_SEARCH and not step.interval[0]:
                _require_two_classes(space)
            tell(step)
            if step.interval[0] > left and step.unseen not in warned and step.kind != REVIEW:
                warned.add(step.unseen)
                _warn(f"These terms will take more than the {left:,} answers that are left. {step.advice}")
            rows = iter(step.rows.items())
            while batch := dict(islice(rows, int(min(_ROWS_AT_ONCE, interview.left)))):
                interview.ask(batch, step)
                step = step.after(len(batch))
        if interview.refused:
            _warn(f"These answers are no classes, and were not taken: {listed(sorted(interview.refused))}.")
        if not terms.classes:
            _require_two_classes(space)
        return planner.certificate()


def _require_two_classes(space: Workspace) -> None:
    if space.ledger.spent() or can_fit(space, space.log.current()):
        return
    said = [
        f"all {count:,} answers are {quoted(name)}" for name, count in space.log.counts().items() if count
    ]
    raise InputError(
        f"A model needs two classes, and {said[0] if said else 'no row has an answer'}. "
        "Label a row of another, which a search may find, or go on with `finish`: it asks nothing twice."
    )


class _Interview:
    def __init__(self, space: Workspace, advisor: Advisor, oracle: Oracle, budget: float) -> None:
        self._space, self._advisor, self._oracle, self._budget = space, advisor, oracle, budget
        self.author, self.n_asked = Author(ORACLE + oracle.name), 0
        self.refused: set[str] = set()
        # Only where no person has named the classes is it for the oracle to name them.
        self._names_classes = not space.db.fact("strict") and len(space.log.classes_named_by_people()) < 2

    @property
    def left(self) -> float:
        return self._budget - self.n_asked

    def require_classes(self, names: list[str]) -> None:
        """Refuse terms for a class that no answer can have."""
        classes = self._space.log.classes()
        for name in () if self._names_classes else names:
            if find_class(classes, name) is None:
                raise InputError(f"The project has no class {quoted(name)}, only {listed(classes)}.")

    def ask(self, origins: Mapping[int, str], step: NextStep) -> None:
        """A row that gets no good answer in a few tries is skipped, and so is not asked about again."""
        space, author = self._space, self.author
        # An audit may draw such a row, and then needs its own skip on the record.
        entries = space.log.current(origins).values()
        if given_up := [each.row for each in entries if each.author == author.name and not each.label]:
            record(space, space.rows, dict.fromkeys(given_up), author, origins)
        fresh = {row: origin for row, origin in origins.items() if row not in given_up}
        failed = self._unanswered(fresh, step, _TRIES)
        if len(failed) >= _MANY_UNANSWERED and not self._still_answers(origins, step):
            if self.left <= 0 and len(failed) < len(fresh):
                return
            said = f" It said {listed(sorted(self.refused))}." if self.refused else ""
            raise JobError(
                f"{self._oracle.name} gave no class for any of {len(failed)} rows in {_TRIES} tries.{said}"
            )
        if failed:
            record(space, space.rows, dict.fromkeys(failed), author, origins)

    def _still_answers(self, asked: Collection[int], step: NextStep) -> bool:
        """A few random rows tell an oracle that is down from one that declines hard rows.

        Skips count as wrong in an audit, so those of an oracle that is down must not go on the record.
        """
        pool, entries = self._advisor.pool, self._space.log.current()
        others = [
            row for row in pool.row_numbers[pool.order].tolist() if row not in entries and row not in asked
        ]
        if not others:
            return any(entry.label for entry in entries.values())
        for start in range(0, _TRIES * _PROBED_ROWS, _PROBED_ROWS):
            rows = others[start : start + int(min(_PROBED_ROWS, self.left))]
            failed = self._unanswered(dict.fromkeys(rows, ORIGINS[RANDOM]), step, 1)
            if len(failed) < len(rows):
                return True
        return False

    def _unanswered(self, origins: Mapping[int, str], step: NextStep, tries: int) -> list[int]:
        """Ask, record the good answers, and return the other rows."""
        space, known = self._space, self._space.rows
        waiting = dict(zip(known.ids(list(origins)), origins, strict=True))
        self.n_asked += len(origins)
        for _ in range(tries):
            if not waiting:
                break
            answers: dict[int, str | None] = {}
            values, classes = known.dataset.originals(np.array(list(waiting.values()))), space.log.classes()
            try:
                for id_, label in self._oracle.ask(list(waiting), values, step):
                    if id_ in waiting and self._is_class(label, classes):
                        answers[waiting.pop(id_)] = label
            finally:
                record(space, known, answers, self.author, origins, new_classes=self._names_classes)
        return list(waiting.values())

    def _is_class(self, label: str, classes: list[str]) -> bool:
        if not label_key(label):
            return False
        is_name = self._names_classes and len(label) <= _LONGEST_NEW_CLASS and "\n" not in label.strip()
        if is_name or find_class(classes, label) is not None:
            return True
        self.refused.add(label)
        return False


def program(command: str, seconds: float) -> Oracle:
    """Rows go to its standard input as JSON Lines, and `id,label` records come back. No shell is involved."""
    try:
        words = shlex.split(command)
        name = words[0]
    except (ValueError, IndexError):
        raise InputError(f"--ask {command!r} is not a program and its arguments.") from None

    def ask(ids: list[str], values: pa.Table, _: NextStep) -> Iterator[tuple[str, str]]:
        values = values.rename_columns(
            [f"{name} (original)" if name == "id" else name for name in values.column_names]
        )
        rows = ({"id": id_, **row} for id_, row in zip(ids, values.to_pylist(), strict=True))
        lines = "".join(
            json.dumps({k: None if v != v else v for k, v in row.items()}, default=str) + "\n" for row in rows
        )
        with tempfile.TemporaryFile() as output:
            is_whole = False
            try:
                with suppress(subprocess.TimeoutExpired):
                    is_whole = not subprocess.run(
                        words, input=lines.encode(), stdout=output, timeout=seconds
                    ).returncode
            except OSError as error:
                raise InputError(f"Cannot run {name}: {error.strerror}.") from None
            finally:  # What it has answered counts, even at Ctrl-C. A last line may be cut short.
                output.seek(0)
                text = output.read().decode("utf-8-sig", "replace")
                yield from _records(text if is_whole else text[: text.rfind("\n") + 1])

    # Its options may hold a key, so only the program and a script that it runs are named.
    return Oracle(
        " ".join([name, *(word for word in words[1:2] if word.endswith((".py", ".sh", ".js")))]), ask
    )


def _records(text: str) -> Iterator[tuple[str, str]]:
    """Read CSV lines, or JSON ones with the keys id and label. Any other line is passed over."""
    for line in io.StringIO(text, None):
        with suppress(ValueError, KeyError, TypeError, StopIteration, csv.Error):
            found = json.loads(line) if line.startswith("{") else None
            id_, label = (found["id"], found["label"]) if found else next(csv.reader([line]))
            if isinstance(label, str | int):
                yield str(id_), str(label).strip()


def _warn(message: str) -> None:
    warnings.warn(message, DtmpmWarning, stacklevel=5)
