"""Choose tonight's questions, freeze the labels of the rows that may be accepted, and draw their audit."""

from collections.abc import Sequence

import numpy as np

from dtmpm.data.store.manifest import digest
from dtmpm.engine.source import Source
from dtmpm.labeling.ledger import now
from dtmpm.labeling.nightly.settling import open_questions
from dtmpm.labeling.nightly.sizing import NightlyAudit, audit_of, bands_to_freeze, share_to_freeze
from dtmpm.labeling.nightly.sorting import LiveBlocks, SortedRows, Sorter, SortingRule
from dtmpm.labeling.nights import DOUBTFUL, DRAWN, NOVEL, RECENT_NIGHTS, Asked, Night
from dtmpm.labeling.novel import Questions, atlas_of
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.extension import freeze
from dtmpm.runs.rows import run_encoding
from dtmpm.runs.run import Run, scores_only
from dtmpm.trust.ranking import Ranked
from dtmpm.trust.risk import Terms
from dtmpm.trust.standing import NIGHTLY_ROWS, refusal

NIGHTLY_ANSWERS = 60

_USUAL_ROWS = 10_000  # What a night is taken to bring until one has.
_LEAST_NOVEL = 3  # However large the audit is.
_MANY_DOUBTFUL = 0.02  # From this share on, spare answers go to doubtful rows, for the next fit.


def is_due(space: Workspace) -> bool:
    """Rows have come since the last night, and less than a week's audits wait for their answers."""
    nights = space.ledger.nights()
    n_unjudged = sum(bool(night.n_rows) for night in nights) - len(space.ledger.verdicts())
    return n_unjudged < RECENT_NIGHTS and (not nights or nights[-1].data != space.about["identity"])


def draw_night(space: Workspace, run: Run, terms: Terms) -> Run:
    """Return the run with tonight's labels frozen, and the night in its manifest, which is not written."""
    nights, waiting = space.ledger.nights(), list(open_questions(space))
    number, n_total = len(nights) + 1, run.summary["rows"]
    n_unmet = sum(note["size"] for note in run.manifest["blocks"] if "met" not in note)
    with space.cluster(Sorter.__module__, share=n_unmet / n_total):
        rows, questions, n_new = _sorted(space, run, terms, {row: asked.kind for _, row, asked in waiting})
        audit = audit_of(space.ledger, rows.n_sure, terms)
        marks = {index: each for index, each in rows.marks.items() if audit.n_rows or not each.bits.any()}
        frozen = freeze(run, number, marks, np.sort(rows.sure.row_numbers[: audit.size]))
        asked = _to_ask(space, run, rows, questions, audit)
    night = Night(
        number=number,
        time=now(),
        data=space.about["identity"],
        numbering=space.numbering,
        action=space.last_fit["action"],
        classes=list(run.classes),
        waited=min((night.number for night, *_ in waiting), default=number),
        n_total=n_total,
        n_new=n_new,
        n_rows=audit.n_rows,
        series=audit.series,
        rate=audit.rate,
        share=audit.share,
        limit=refusal(audit.size, terms.max_error),
        asked=asked,
    )
    return frozen.changed(night=night._asdict())


def _sorted(
    space: Workspace, run: Run, terms: Terms, waiting: dict[int, str]
) -> tuple[SortedRows, Questions, int]:
    """Also return the novel rows to ask about, and how many rows are new. `waiting` holds kinds by row."""
    ledger, source = space.ledger, space.dataset.source(run_encoding(run))
    nights, (labeled, skipped) = ledger.nights(), space.log.answered_rows()
    closed = np.unique(np.array([*labeled, *skipped, *waiting], np.int64))
    sorter = Sorter(scores_only(run.model), closed, atlas_of(run, source, np.array(labeled)))
    seen = sorter.overview(live := _live_blocks(run, source, nights))
    unanswered = np.array(sorted(row for row, kind in waiting.items() if kind == NOVEL), np.int64)
    questions = sorter.atlas.questions(seen.sighting, NIGHTLY_ANSWERS - NIGHTLY_ROWS, unanswered, source)
    n_bands = bands_to_freeze(ledger, run, seen.counts, seen.doubts, terms)
    n_first = space.about.get("added") or min(int(seen.counts.sum()), _USUAL_ROWS)
    n_new = source.n_rows - nights[-1].n_total if nights else n_first
    share = share_to_freeze(ledger, n_new, int(seen.counts[:n_bands].sum()), terms)
    return sorter.sort(live, SortingRule(questions, n_bands, share, _lot(space))), questions, n_new


def _live_blocks(run: Run, source: Source, nights: Sequence[Night]) -> LiveBlocks:
    """Rows that were held for an answer get their turn after it. Older ones wait for a refit."""
    since = nights[-1].waited if nights else 0
    return [
        (block, source.parts[block.index])
        for block, note in zip(run.blocks, run.manifest["blocks"], strict=True)
        if note.get("held", 1) and note.get("met", since) >= since
    ]


def _lot(space: Workspace) -> int:
    """Return a seed that nothing which shaped the model has seen. A job that is repeated gets the same.

    The log's head keeps it new for a project that is put back from a copy and then given the lost answers.
    """
    counts = len(space.ledger.nights()), space.about["rows"], len(space.ledger.audits()), space.log.head
    return int(digest([space.seed, *counts])[:12], 16)


def _to_ask(
    space: Workspace, run: Run, rows: SortedRows, questions: Questions, audit: NightlyAudit
) -> list[Asked]:
    n_novel = max(NIGHTLY_ANSWERS - audit.size, _LEAST_NOVEL)
    novel = rows.novel.at(np.searchsorted(rows.novel.row_numbers, questions.rows[:n_novel]))
    n_spare = max(NIGHTLY_ANSWERS - audit.size - len(novel.labels), 0)
    n_doubtful = min(n_spare, rows.n_doubtful) if rows.n_doubtful > _MANY_DOUBTFUL * audit.n_rows else 0
    weight = audit.n_rows / max(audit.size, 1)
    return [
        *_asked(space, run, NOVEL, novel, questions.sizes[:n_novel].tolist()),
        *_asked(space, run, DOUBTFUL, rows.doubtful.at(np.arange(n_doubtful)), [1.0] * n_doubtful),
        *_asked(space, run, DRAWN, rows.sure.at(np.arange(audit.size)), [weight] * audit.size),
    ]


def _asked(space: Workspace, run: Run, kind: str, rows: Ranked, weights: Sequence[float]) -> list[Asked]:
    numbers = rows.row_numbers.tolist()
    columns = zip(numbers, space.rows.ids(numbers), rows.labels, rows.doubts.tolist(), weights, strict=True)
    return [
        Asked(row, id_, kind, run.classes[label], round(doubt, 5), round(weight, 1))
        for row, id_, label, doubt, weight in columns
    ]
