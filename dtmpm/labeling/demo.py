"""The demo: generated rows through a store, a fit, an audit and an export, checked against the truth."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import ndtr

from dtmpm import files
from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.data.inputs import Input
from dtmpm.engine.cluster import connect
from dtmpm.engine.source import block_rows, row_spans
from dtmpm.engine.tasks import run_tasks
from dtmpm.labeling.audit import draw_audit
from dtmpm.labeling.certificate import write_certificate
from dtmpm.labeling.certify import certify
from dtmpm.labeling.ledger import RunLedger, Said
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.finish import Oracle, finish
from dtmpm.labeling.project.refresh import open_project
from dtmpm.labeling.results import amendments_of
from dtmpm.learners.methods import DEFAULT_METHOD, METHODS
from dtmpm.outputs import require_free
from dtmpm.runs.export import STATUSES, Amendments, export, tabulations
from dtmpm.runs.fit import FitOptions, fit
from dtmpm.runs.run import RunBlock
from dtmpm.trust.risk import WHOLE_TABLE, Terms

N_LABELED, N_AUDITED = 20, 400

_N_FEATURES = 30
_POSITIVE_SHARE = 0.35
_SEPARATION = 4.0  # Between the two classes' means, in standard deviations.
_SEED = 1_000_003  # Not a seed that a fit samples with, or its sample would be of one class.


def demo(
    n_rows: int,
    out: str,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Return the fit's summary with a certificate, for which the truth stood in for an auditor.

    It also has the true errors of all predicted rows and of the accepted ones, and the least possible.
    """
    store, run_url, labels = (files.join(out, name) for name in ("store", "run", "labels.csv"))
    certificate_url = files.join(out, "certificate.json")
    require_free(labels, overwrite)
    require_free(certificate_url, overwrite)
    calls = row_spans(n_rows, block_rows(_N_FEATURES))
    preload = [__name__, METHODS[DEFAULT_METHOD].module]
    with connect(workers, scheduler, size=math.inf if len(calls) > 1 else 0, preload=preload):
        ingest_blocks(_generate, calls, store, overwrite=overwrite)
        run = fit(Input.of([store]), run_url, FitOptions(), overwrite=overwrite)
        ledger = RunLedger(run)
        rows = draw_audit(run, ledger, N_AUDITED, Terms(), seed=0).rows
        answers = np.take(run.classes, _truth(np.array(rows))).tolist()
        ledger.add_answers(
            {row: Said(label, ORIGINS[AUDIT]) for row, label in zip(rows, answers, strict=True)}
        )
        certificate = certify(run, ledger)
        write_certificate(certificate_url, certificate)
        export(run, amendments_of(run, ledger), labels, overwrite=overwrite)
        tabulate, blocks = tabulations(run, amendments_of(run, ledger, certificate))
        wrong, wrong_accepted = sum(
            run_tasks(partial(_count_wrong, tabulate), blocks, title=None), np.zeros(2)
        )
        finished = _finish(store)
    return {
        **run.summary,
        "finish": finished,
        "error": wrong / (n_rows - N_LABELED),
        "least_error": _bayes_error(),
        "certificate": certificate.to_json(),
        "accepted_error": wrong_accepted / certificate.accepted if certificate.accepted else None,
    }


def _finish(store: str) -> dict[str, Any]:
    """Start again from the store's labels, and let the planner ask the truth until the table is done."""
    asked: list[str] = []

    def ask(ids: list[str], *_: object) -> Iterator[tuple[str, str]]:
        asked.extend(ids)
        yield from zip(ids, map(str, _truth(np.array(ids, np.int64))), strict=True)

    with TemporaryDirectory(prefix="dtmpm-demo-") as folder:
        space = open_project(folder, store)
        certificate = finish(space, Advisor(space), Oracle("the truth", ask), WHOLE_TABLE, seed=0)
        space.db.close()
    return {"answers": len(asked), "statement": certificate.statement()[0]}


def _truth(row_numbers: Ints) -> Ints:
    return (row_uniforms(row_numbers, _SEED) < _POSITIVE_SHARE).astype(np.int32)


def _generate(start: int, stop: int) -> tuple[Floats, Ints]:
    """Two overlapping Gaussian classes that no single column tells apart."""
    row_numbers = np.arange(start, stop)
    y = _truth(row_numbers)
    X = np.random.default_rng([_SEED, start]).standard_normal((len(y), _N_FEATURES), np.float32)
    X[y == 1] += _SEPARATION / math.sqrt(_N_FEATURES)
    return X, np.where(row_numbers < N_LABELED, y, UNLABELED)


def _count_wrong(tabulate: Callable[..., pa.Table], block: RunBlock, amendments: Amendments) -> Ints:
    is_wrong = block.labels() != _truth(np.arange(block.start, block.start + block.size))
    is_accepted = tabulate(block, amendments)["status"].combine_chunks().indices.to_numpy() == STATUSES.index(
        "accepted"
    )
    return np.array([is_wrong.sum(), is_wrong[is_accepted].sum()])


def _bayes_error() -> float:
    cut = _SEPARATION / 2 + math.log((1 - _POSITIVE_SHARE) / _POSITIVE_SHARE) / _SEPARATION
    return float(_POSITIVE_SHARE * ndtr(cut - _SEPARATION) + (1 - _POSITIVE_SHARE) * ndtr(-cut))
