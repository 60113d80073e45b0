"""Draw an audit of a run, in one pass over its scores, and put it on the record before anyone sees it."""

import secrets
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from dtmpm.data.labels.classes import find_class
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.store.manifest import digest
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.labeling.certificate import carried_certificate
from dtmpm.labeling.ledger import Audit, Ledger
from dtmpm.learners.model import Model
from dtmpm.runs.run import Run, RunBlock, scores_only
from dtmpm.trust.classes import ClassTerm
from dtmpm.trust.draws import AuditPlan, Census, Draw, draw
from dtmpm.trust.ranking import Ranked
from dtmpm.trust.risk import LOOKS, Terms, looks_of, next_weight

BLOCKS_PER_TASK = 8

# A sheet of format 1 holds its whole plan in its code, and all the sheets of a run share these looks.
_FORMAT_1 = "audit1_"
_FORMAT_1_LOOKS = {
    0.25: 0.01,
    0.5: 0.05,
    0.75: 0.02,
    1: 0.76,
    2: 0.11,
    3: 0.025,
    4: 0.015,
    8: 0.0075,
    16: 0.0025,
}


class NothingToAuditError(InputError):
    pass


def draw_audit(
    run: Run, ledger: Ledger, size: int, terms: Terms, seed: int | None = None, *, reopens: bool = False
) -> Audit:
    """Without a seed, every audit is a new one. With one, asking again gives the recorded audit.

    One that `reopens` takes in the rows that were accepted before, and so has their allowance too.
    """
    earlier, asked = ledger.audits(), (run.fingerprint, size, seed, terms)
    for audit in earlier:
        if seed is not None and (audit.run, audit.size, audit.seed, audit.terms) == asked:
            return audit
    # A seed alone would draw the rows that an audit with that seed gave the model to learn from.
    name = digest([run.fingerprint, len(earlier), size, secrets.randbits(64) if seed is None else seed])[:12]
    carried = carried_certificate(run)
    reopens = carried is not None and (reopens or not carried.meets(terms))
    # Audits of one run and the same terms are judged together, so they must be drawn from the same rows.
    together = [audit for audit in earlier if (audit.run, audit.terms) == (run.fingerprint, terms)]
    reopens = together[0].reopens if together else reopens
    allowance = int(terms.max_error * run.summary["rows"]) - (
        carried.most_wrong if carried and not reopens else 0
    )
    plan = AuditPlan(size, terms, int(name, 16), next_weight(ledger.spent()), allowance)
    class_terms(terms, ledger.class_names(run) or run.classes)  # It refuses a class that the run lacks.
    audit = Audit(f"audit2_{name}", *asked, reopens, _drawn(run, plan, reopens))
    ledger.add_audit(audit, len(earlier))
    return audit


def class_terms(terms: Terms, names: Sequence[str]) -> list[ClassTerm]:
    """Number the classes of some terms."""
    found = []
    for is_recall, floors in enumerate((terms.min_precision, terms.min_recall)):
        for name, least in floors.items():
            if (number := find_class(names, name)) is None:
                raise InputError(
                    f"The run has no class {quoted(name)}, only {listed(names)}. Label a row of it."
                )
            found.append(ClassTerm(number, bool(is_recall), least))
    return found


def open_rows(model: Model, reopens: bool, block: RunBlock) -> Ranked:
    """Return the rows that an audit is drawn from."""
    closed = block.given() | block.is_unpredicted()
    rows = np.flatnonzero(~(closed if reopens else closed | block.is_certified()))
    chosen = slice(None) if len(rows) == block.size else rows
    return Ranked.of(rows + block.start, block.labels()[chosen], model.probabilities(block.scores()[chosen]))


def _drawn(run: Run, plan: AuditPlan, reopens: bool) -> Draw:
    count = partial(_count_block, scores_only(run.model), len(run.classes), plan, reopens)
    calls = [(block,) for block in run.blocks]
    blocks = run_tasks(count, calls, title="Drawing the audit", most_per_task=BLOCKS_PER_TASK)
    census = reduce(partial(Census.merged, plan=plan), blocks)
    if not census.n_rows:
        raise NothingToAuditError(
            f"Every row of {run.url} came with its label or is accepted, so there is nothing to audit."
        )
    return draw(plan, census)


def _count_block(model: Model, n_classes: int, plan: AuditPlan, reopens: bool, block: RunBlock) -> Census:
    return Census.of(open_rows(model, reopens, block), n_classes, plan)


def adopt_format_1(run: Run, ledger: Ledger, codes: Sequence[str]) -> None:
    """Put on the record the audits of a run of format 1 that only their sheets know of."""
    earlier = ledger.audits()
    known = {audit.code for audit in earlier}
    new = {code: _parsed(code) for code in codes if code.startswith(_FORMAT_1) and code not in known}
    own = [(code, plan, seed, time) for code, (of, plan, seed, time) in new.items() if of == run.fingerprint]
    if run.manifest["version"] > 1 or not own:
        return
    if all(time for *_, time in own):
        own.sort(key=lambda each: each[-1])
    draws = [_drawn(run, plan, False) for _, plan, _, _ in own]
    first = next((at for at, each in enumerate(draws) if each.looks), 0)
    sizes = [len(each.is_uniform) for each in draws[first:]]
    weight = next_weight(audit.draw.looks for audit in earlier)
    looks = looks_of(sizes[0], weight, LOOKS if earlier else _FORMAT_1_LOOKS)
    for at, (code, plan, seed, time) in enumerate(own):
        kept = draws[at]._replace(looks=[look for look in looks if at == first and look.n_rows <= sum(sizes)])
        audit = Audit(code, run.fingerprint, plan.size, None if time else seed, plan.terms, False, kept)
        ledger.add_audit(audit, len(earlier) + at)


def _parsed(code: str) -> tuple[str, AuditPlan, int, int]:
    """Return the run's fingerprint, the plan, the seed, and when it was drawn or 0."""
    try:
        _, run, size, max_error, confidence, seed, time = code.split("_")
        terms = Terms(float(max_error), float(confidence))
        return (
            run,
            AuditPlan(int(size), terms, int(seed) + (int(size) << 72), aims=False),
            int(seed),
            int(time),
        )
    except ValueError:
        raise InputError(f"{quoted(code)} is not the code of an audit.") from None
