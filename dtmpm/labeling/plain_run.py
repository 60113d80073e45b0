"""A plain run as the subject of audits and exports. Its answers come in as filled sheets."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Ints, Matrix
from dtmpm.core.origins import AUDIT, ORIGINS, SUGGESTED
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import Encoding
from dtmpm.data.labels.answers import Answer, as_votes, read_answers
from dtmpm.data.labels.gaps import LabelRule, label_key
from dtmpm.data.labels.votes import Vote
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.engine.source import Source
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.labeling.audit import draw_audit
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import certify
from dtmpm.labeling.ledger import Audit, RunLedger
from dtmpm.outputs import require_apart
from dtmpm.runs.rows import ids_of, reopen, run_encoding, score_bytes, score_source
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms


class PlainRun:
    def __init__(
        self, run: Run, workers: int | None = None, scheduler: str | None = None, annotator: str = ""
    ) -> None:
        self._annotator = annotator
        self.run, self.ledger, self._cluster = run, RunLedger(run), (workers, scheduler)

    @property
    def sources(self) -> list[str]:
        return [self.run.url, *self.run.sources]

    @property
    def dataset(self) -> Dataset:
        return reopen(self.run)[0]

    def require_apart(self, out: str) -> None:
        require_apart(out, self.sources)

    def cluster(self, *preload: str) -> AbstractContextManager[Any]:
        return connect(*self._cluster, size=score_bytes(self.run), preload=preload)

    def newest_run(self) -> Run:
        return self.run

    def results(self) -> tuple[Run, Certificate | None]:
        """A plain run's statuses are written only for a certificate that is asked for."""
        return self.run, None

    def start_audit(self, size: int, terms: Terms, seed: int | None) -> tuple[Audit, dict[int, str]]:
        require_visible(self.run.folder)
        _ = self.dataset  # No risk is spent on rows that cannot be shown.
        audit = draw_audit(self.run, self.ledger, size, terms, seed)
        return audit, dict.fromkeys(audit.rows, audit.code)

    def certify(self) -> Certificate:
        require_visible(self.run.folder)
        return certify(self.run, self.ledger)

    def take_reviews(self, sheets: Sequence[str], charset: str | None) -> None:
        if sheets:
            dataset = self.dataset
            answers = read_answers(dataset, sheets, TableOptions(charset=charset), self._annotator)
            self.ledger.add_votes(self._votes(dataset, answers), ORIGINS[SUGGESTED])

    def _votes(self, dataset: Dataset, answers: Sequence[Answer]) -> dict[int, list[Vote]]:
        return {each.row: [each.vote] for each in answers} | as_votes(dataset, answers)

    def take_sheets(self, sheets: Sequence[str], charset: str | None) -> None:
        """A row that two of the sheets label differently gets no answer, unless they name their people."""
        run = self.run
        rows = np.unique(
            [row for each in self.ledger.audits() if each.run == run.fingerprint for row in each.rows]
        )
        try:
            dataset = self.dataset
        except InputError:  # A run outlives its input.
            dataset = None
        drawn = _DrawnRows(rows, ids_of(score_source(run), rows), run_encoding(run), run.classes, dataset)
        answers = read_answers(drawn, sheets, TableOptions(charset=charset), self._annotator)
        votes = self._votes(drawn, answers)
        disputed = {
            each.row
            for each in answers
            if len(votes[each.row]) == 1
            and not each.vote.annotator
            and label_key(each.label) != label_key(votes[each.row][0].label or "")
        }
        if disputed:
            example = quoted(drawn.names[min(disputed)])
            message = f"The sheets disagree on some rows, such as id {example}. These count as blank."
            warnings.warn(message, DtmpmWarning, stacklevel=2)
        agreed = sorted(votes.keys() - disputed)
        self.ledger.add_votes({int(rows[at]): votes[at] for at in agreed}, ORIGINS[AUDIT])


@dataclass(frozen=True)
class _DrawnRows:
    """The rows of some audits as a dataset of one block, so that a sheet's ids are sought only among them."""

    row_numbers: Ints
    names: list[str]
    encoding: Encoding
    classes: tuple[str, ...]
    whole: Dataset | None
    identity: str = ""

    @property
    def label_rule(self) -> LabelRule:
        return getattr(self.whole, "label_rule", LabelRule())

    def source(self, encoding: Encoding | None = None, cut_as: Encoding | None = None) -> Source:
        return Source([self], [len(self.names)], 0, (0,) * len(self.classes), in_memory=True)

    def originals(self, row_numbers: Ints) -> pa.Table:
        return pa.table({}) if self.whole is None else self.whole.originals(self.row_numbers[row_numbers])

    def verify(self) -> int:
        return 0

    def ids(self) -> pa.Array:
        return pa.array(self.names, pa.string())

    def labels(self) -> Ints:
        return np.full(len(self.names), UNLABELED, np.int32)

    def features(self, rows: Ints | None = None) -> Matrix:
        return np.empty((len(self.names) if rows is None else len(rows), 0))
