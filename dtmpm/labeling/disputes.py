"""A sheet of the rows on which annotators are tied."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from dtmpm.core.origins import GIVEN, ORIGINS
from dtmpm.data.dataset import Dataset
from dtmpm.data.labels.answers import as_votes, read_answers
from dtmpm.data.labels.votes import DISPUTED, ties
from dtmpm.data.readers.options import TableOptions
from dtmpm.labeling.ledger import Dispute, Ledger
from dtmpm.labeling.sheets import REVIEW, write_sheet


def open_disputes(ledger: Ledger) -> dict[int, Dispute]:
    tied = ties(ledger.votes())
    return {row: Dispute(str(tied[row]), said.origin) for row, said in ledger.answers(tied).items()}


def disputes_in_files(dataset: Dataset, files: Sequence[str], options: TableOptions) -> dict[int, Dispute]:
    answers = read_answers(dataset, files, options) if files else []
    origins = {answer.row: answer.origin for answer in answers if answer.origin}
    tied = ties(as_votes(dataset, answers, options))
    return {row: Dispute(str(found), origins.get(row, ORIGINS[GIVEN])) for row, found in tied.items()}


def dispute_marks(disputes: Mapping[int, Dispute]) -> dict[str, list[str]]:
    """As a sheet for review it is taken by `certify` too, so that a tie in an audit needs no new fit."""
    return {
        DISPUTED: [each.answers for each in disputes.values()],
        "origin": [each.origin for each in disputes.values()],
        "audit": [REVIEW] * len(disputes),
    }


def write_disputes(out: str, dataset: Dataset, disputes: Mapping[int, Dispute], count: int) -> int:
    first = dict(islice(disputes.items(), count))
    write_sheet(out, dataset, np.array(list(first), np.int64), dispute_marks(first))
    return len(first)
