"""The suggest job: a sheet of the rows most worth labelling, to be filled in and given to `fit`."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.core.origins import ORIGINS, SUGGESTED
from dtmpm.data.dataset import Dataset
from dtmpm.data.ids import find_ids
from dtmpm.data.inputs import Input, opened
from dtmpm.data.labels.files import read_label_files
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.labels.overlay import with_labels
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import Block, Source
from dtmpm.errors import InputError
from dtmpm.labeling.disputes import disputes_in_files, open_disputes, write_disputes
from dtmpm.labeling.find import find_rows
from dtmpm.labeling.ledger import RunLedger
from dtmpm.labeling.mistakes import doubt_marks, doubtful_labels
from dtmpm.labeling.novel import Territory, novel_questions
from dtmpm.labeling.sheets import require_sheet, write_sheet
from dtmpm.labeling.suggest import Suggestions, require_count, suggest_rows
from dtmpm.runs.rows import pass_bytes, reopen, score_bytes
from dtmpm.runs.run import Run


def suggest_for_run(
    run: Run,
    out: str,
    count: int,
    *,
    seed: int = 0,
    novel: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write the rows that the run is unsure of, or else the `novel` ones, and return their number."""
    require_sheet(out, overwrite, [run.url, *run.sources])
    with connect(workers, scheduler, size=pass_bytes(run), preload=[__name__]):
        dataset, source = reopen(run)
        skip = _passed_over(dataset, run.summary["options"]["labels"])
        if novel:
            answered = [row for row, said in RunLedger(run).answers().items() if said.label]
            return _write(out, dataset, _novel(Territory.of_run(run), source, answered, skip, count))
        return _write(out, dataset, suggest_rows(source, run.model, count, seed=seed, skip=skip))


def suggest_class(
    run: Run,
    out: str,
    count: int,
    class_name: str,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write the rows most likely to be of one class, and return their number."""
    require_sheet(out, overwrite, [run.url, *run.sources])
    with connect(workers, scheduler, size=score_bytes(run), preload=[__name__]):
        dataset, rows = reopen(run)[0], find_rows(run, class_name, count)
        return _write(out, dataset, Suggestions(rows, np.full(len(rows), SUGGESTED)))


def suggest_mistakes(
    run: Run,
    out: str,
    count: int,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write the given labels that are most in doubt, and return their number. A blank leaves one as it is."""
    require_sheet(out, overwrite, [run.url, *run.sources])
    with connect(workers, scheduler, size=score_bytes(run), preload=[__name__]):
        (dataset, source), doubts = reopen(run), doubtful_labels(run, count)
        rows = np.array([doubt.row_number for doubt in doubts], np.int64)
        marks = {
            **doubt_marks(doubts, run.classes),
            "origin": [ORIGINS[origin] for origin in source.origins.of(rows)],  # A correction keeps it.
        }
        write_sheet(out, dataset, rows, marks)
        return len(rows)


def suggest_disputed(
    run: Run,
    out: str,
    count: int,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write the ties in the run's audits and labels files, and return their number."""
    require_sheet(out, overwrite, [run.url, *run.sources])
    with connect(workers, scheduler, size=score_bytes(run), preload=[__name__]):
        dataset, options, ledger = reopen(run)[0], run.summary["options"], RunLedger(run)
        files = options["labels"] if run.summary.get("agreement", {}).get("disputed") else []
        in_files = disputes_in_files(dataset, files, TableOptions(**options["table"]))
        for row in ledger.answers(list(in_files)):
            del in_files[row]
        return write_disputes(out, dataset, open_disputes(ledger) | in_files, count)


def suggest_for_input(
    data: Input,
    out: str,
    count: int,
    table: TableOptions,
    labels: Sequence[str] = (),
    *,
    seed: int = 0,
    novel: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write typical rows unlike any that have a label, or else the `novel` ones, and return their number."""
    require_sheet(out, overwrite, [*data.urls, *labels])
    with (
        connect(workers, scheduler, size=data.size(), preload=[__name__]),
        opened(data, table, out, has_label_files=bool(labels)) as stored,
    ):
        source = with_labels(stored, labels, table).source()
        skip = _passed_over(stored, labels)
        if novel:
            return _write(
                out, stored, _novel(Territory(stored.encoding, source.n_rows), source, [], skip, count)
            )
        return _write(out, stored, suggest_rows(source, None, count, seed=seed, skip=skip))


def _novel(
    territory: Territory, source: Source, answered: list[int], skip: list[int], count: int
) -> Suggestions:
    require_count(count)
    given = source.scan(_labeled_rows, None, reads_features=False)
    labeled = np.unique(np.concatenate([np.array(answered, np.int64), *given]))
    rows = novel_questions(territory, source, labeled, np.array(skip, np.int64), count).rows
    return Suggestions(rows, np.full(len(rows), SUGGESTED))


def _labeled_rows(block: Block) -> Ints:
    return block.row_numbers[block.labels() != UNLABELED]


def _passed_over(dataset: Dataset, sheets: Sequence[str]) -> list[int]:
    """Return the rows left blank above the last answer of a suggested sheet. Those below were not reached."""
    ids, encoding = list[str](), dataset.encoding
    for url in sheets:
        with suppress(InputError, OSError), warnings.catch_warnings(action="ignore"):  # It may be gone.
            for sheet in read_label_files(url, encoding.header, encoding.form.charset):
                is_blank = [not label_key(label) for label in sheet.labels]
                if "origin" in sheet.marks and not all(is_blank):
                    reached = len(is_blank) - is_blank[::-1].index(False)
                    ids += compress(sheet.ids[:reached], is_blank)
    return (
        [row.row_number for rows in find_ids(dataset.source(), ids).values() for row in rows] if ids else []
    )


def _write(out: str, dataset: Dataset, suggestions: Suggestions) -> int:
    rows, origins = suggestions
    if len(rows) == 0:
        raise InputError("There is nothing to suggest: every row has a label, or repeats one that has.")
    write_sheet(out, dataset, rows, {"origin": [ORIGINS[origin] for origin in origins]})
    return len(rows)
