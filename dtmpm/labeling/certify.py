"""Turn the answers to a run's audits into a certificate, on top of what earlier runs had accepted."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.data.labels.agreement import agreement, agreement_warnings
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.votes import ties
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.store.manifest import digest
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError
from dtmpm.labeling.audit import BLOCKS_PER_TASK, class_terms, open_rows
from dtmpm.labeling.certificate import Certificate, carried_certificate
from dtmpm.labeling.ledger import ORACLE, Audit, Ledger, Said
from dtmpm.learners.model import Model
from dtmpm.runs.run import Run, RunBlock, scores_only
from dtmpm.trust.judging import Judgement, begun, judge
from dtmpm.trust.ranking import N_BANDS, Ranked, doubt_at, place_after
from dtmpm.trust.risk import Terms, percent


class Evidence(NamedTuple):
    """The audits of a run that count together, and their answers as numbers among `names`."""

    audits: list[Audit]
    names: list[str]
    truth: dict[int, int]
    oracles: Sequence[str] = ()
    doubts: Sequence[str] = ()

    @property
    def digest(self) -> str:
        """It changes with the terms, the answers and a merge of classes, and not with their names."""
        same = [self.names.index(name) for name in self.names]
        terms = self.audits[0].terms
        terms = terms.renamed({name: str(find_class(self.names, name)) for name in terms.classes})
        return digest([vars(terms), same, sorted(self.truth.items()), *self.doubts])[:16]

    def is_in(self, certificate: Certificate) -> bool:
        """Whether judging it again would give that certificate. One of version 1 has no digest."""
        if certificate.evidence:
            return certificate.evidence == self.digest
        return self.bears_out(certificate) and certificate.audited == len(self.truth)

    def bears_out(self, certificate: Certificate) -> bool:
        """Whether it has the certificate's terms, and still holds all its answers."""
        now = {row: self.names[number] for row, number in self.truth.items()}
        is_alike = self.audits[0].terms == certificate.terms
        return is_alike and all(now.get(row) == label for row, label in certificate.answers if label)


def certify(run: Run, ledger: Ledger) -> Certificate:
    """Return what all the answers so far show, and put it on the record."""
    if (evidence := evidence_for(run, ledger)) is None:
        if carried := _carried(run, ledger):
            return carried
        if any(audit.run == run.fingerprint for audit in ledger.audits()):
            raise InputError("No row of the audit has an answer yet. Fill in its labels, from the top.")
        raise InputError("The run has not been audited. Draw an audit and label its rows.")
    if (recorded := ledger.certificates(run)) and evidence.is_in(recorded[-1]):
        return recorded[-1]
    certificate = best_certificate(run, ledger, evidence)
    if certificate.run != run.fingerprint:
        return certificate
    if recorded and evidence.bears_out(recorded[-1]) and recorded[-1].cut > certificate.cut:
        # Rows that are audited leave the accepted ones, which can then be too few for the same bound.
        kept = {name: getattr(certificate, name) for name in ("audits", "evidence", "advice", "warnings")}
        certificate = replace(recorded[-1], **kept)
    ledger.add_certificate(certificate)
    return certificate


def best_certificate(run: Run, ledger: Ledger, evidence: Evidence) -> Certificate:
    """An audit that takes in the accepted rows again, on the same terms, does not lose them."""
    found = certificate_of(run, evidence, [audit.code for audit in ledger.audits()])
    carried = None if ledger.certificates(run) else _carried(run, ledger)
    is_better = carried and carried.terms == found.terms and carried.accepted > found.accepted + found.audited
    return carried if carried and is_better else found


def leaves_more(run: Run, evidence: Evidence, count: float) -> bool:
    """Whether more than so many rows would need review. The draw's census mostly tells, without a pass."""
    before = np.pad(evidence.audits[0].draw.population.cumsum(axis=0), ((1, 0), (0, 0)))
    ends = [place_after(n_bands) for n_bands in range(1, N_BANDS + 1)]

    def is_more(rows_before: Callable[[Ints], Ints] | None) -> bool:
        return certificate_of(run, evidence, [], rows_before).review > count

    if is_more(lambda cuts: before[np.searchsorted(ends, cuts) + 1]):
        return True
    return is_more(lambda cuts: before[np.searchsorted(ends, cuts, "right")]) and is_more(None)


def standing_certificate(run: Run, ledger: Ledger) -> Certificate | None:
    """Once a run is certified, its certificate follows the answers. Until then, an earlier one stands."""
    return certify(run, ledger) if ledger.certificates(run) else _carried(run, ledger)


def recorded_certificate(run: Run, ledger: Ledger) -> Certificate | None:
    """Return the newest one as it was recorded, which takes no pass."""
    return next(reversed(ledger.certificates(run)), None) or _carried(run, ledger)


def _carried(run: Run, ledger: Ledger) -> Certificate | None:
    certificate, names = carried_certificate(run), ledger.class_names(run)
    return certificate.renamed(dict(zip(run.classes, names, strict=True))) if certificate and names else None


def evidence_for(run: Run, ledger: Ledger) -> Evidence | None:
    """The newest audit that was begun sets the terms. An answer that is in a certificate outlives an undo."""
    audits = [audit for audit in ledger.audits() if audit.run == run.fingerprint]
    if not audits or (names := ledger.class_names(run)) is None:
        return None
    said = ledger.answers(row for audit in audits for row in audit.rows)
    recorded = ledger.certificates(run)
    answers = {row: label for each in recorded for row, label in each.answers if label}
    answers |= {row: each.label for row, each in said.items() if each.label}
    votes = ledger.votes(row for audit in audits for row in audit.rows)
    for row in ties(votes):
        answers.pop(row, None)
    for row in _met_in_review(audits, recorded[-1], answers) if recorded and recorded[-1].unreached else ():
        del answers[row]
    if not (started := begun([audit.draw for audit in audits], list(answers))):
        return None
    terms = next(audit.terms for audit in audits if audit.draw is started[-1])
    audits = [audit for audit in audits if audit.terms == terms]
    drawn = {row for audit in audits for row in audit.rows}
    truth = numbered(run, names, {row: answers[row] for row in answers.keys() & drawn})
    agreed = agreement({row: votes[row] for row in sorted(votes.keys() & drawn)})
    doubts = agreement_warnings(agreed)
    if agreed and agreed["disagreement"] > terms.max_error:
        doubts.append(
            f"Two auditors disagree on {agreed['disagreement']:.1%} of the {agreed['shared']:,} rows that "
            f"several answered, which is more than the limit of {percent(terms.max_error)}. The guarantee is "
            "of agreement with their majority, and may not hold of the truth. Agree on what the classes mean."
        )
    return Evidence(audits, *truth, oracles_of(said.values()), doubts)


def _met_in_review(audits: Sequence[Audit], certificate: Certificate, answered: Collection[int]) -> list[int]:
    """The review after an unfinished audit meets some of its later rows. It does not pass over the others."""
    rows, cut = Ranked.joined(*(audit.draw.rows for audit in audits)), int(certificate.cut, 16)
    rows = rows.at(np.flatnonzero(~np.isin(rows.row_numbers, [row for row, _ in certificate.answers])))
    is_answered = np.isin(rows.row_numbers, list(answered))
    later = rows.at(np.flatnonzero(is_answered & ~np.logical_and.accumulate(is_answered)))
    return np.unique(later.row_numbers).tolist() if cut and (later.places >= cut).all() else []


def oracles_of(answers: Iterable[Said]) -> list[str]:
    return sorted({each.author.removeprefix(ORACLE) for each in answers if each.author.startswith(ORACLE)})


def numbered(run: Run, names: Sequence[str], answers: Mapping[int, str]) -> tuple[list[str], dict[int, int]]:
    """Return the run's class `names` followed by any new ones, and each answer's number among them."""
    names, numbers = list(names), {}
    is_against_rest = run.summary["options"]["positive"] and names[0] == f"not {names[1]}"
    for spelling, _ in Counter(answers[row] for row in sorted(answers)).most_common():
        if (number := find_class(names, spelling)) is None and not is_against_rest:
            number = len(names)
            names.append(spelling.strip())
        numbers[spelling] = number or 0
    return names, {row: numbers[spelling] for row, spelling in answers.items()}


def certificate_of(
    run: Run, evidence: Evidence, codes: Sequence[str], rows_before: Callable[[Ints], Ints] | None = None
) -> Certificate:
    """`codes` name all the audits that share the risk. `rows_before` stands in for the pass that counts."""
    first, names = evidence.audits[0], list(dict.fromkeys(evidence.names))
    merged = np.array([names.index(name) for name in evidence.names])
    truth = {row: int(merged[number]) for row, number in evidence.truth.items()}
    draws, count = (
        [audit.draw for audit in evidence.audits],
        rows_before or partial(_rows_before, run, first.reopens),
    )
    classes = merged[: len(run.classes)]
    wanted = class_terms(first.terms, evidence.names[: len(classes)])
    wanted = [term._replace(number=int(classes[term.number])) for term in wanted]
    known = np.bincount(classes, run.summary["labeled_counts"]).astype(int).tolist() if wanted else []
    found = judge(draws, first.terms, truth, classes, count, wanted, known)
    earlier = None if first.reopens else carried_certificate(run)
    carried, findings = earlier.accepted if earlier else 0, found.findings
    accepted, most_wrong = carried + found.accepted, found.most_wrong + (earlier.most_wrong if earlier else 0)
    labels = [None if number == UNLABELED else names[number] for number in findings.truth]
    n_blank = labels.count(None)
    n_review = int(findings.population.sum()) - (len(labels) - n_blank) - found.accepted
    n_review += run.summary.get("unpredicted", 0)
    own = evidence.names[: len(run.classes)]
    return Certificate(
        run=run.fingerprint,
        audits=list(codes),
        **vars(first.terms),
        oracles=list(evidence.oracles),
        rows=run.summary["rows"],
        given=run.summary["rows"] - carried - int(findings.population.sum()),
        audited=len(labels) - n_blank,
        accepted=accepted,
        review=n_review,
        accepted_share=accepted / (accepted + n_review) if accepted + n_review else 1.0,
        accepted_error_bound=most_wrong / accepted if accepted else None,
        least_probability=1 - doubt_at(found.cut) if found.accepted else None,
        blank=n_blank,
        unreached=found.n_unreached,
        error=found.curve[-1]["error"],
        error_interval=found.curve[-1]["error_interval"],
        classes=findings.classes(names),
        confusion=findings.confusion(names),
        curve=found.curve,
        advice=_advice(evidence.audits, found, found.accepted / max(found.accepted + n_review, 1)),
        warnings=[
            *_warnings(n_blank, Counter(name for name in labels if name and name not in own)),
            *evidence.doubts,
        ],
        cut=f"{found.cut:016x}",
        answers=[list(pair) for pair in zip(findings.rows.row_numbers.tolist(), labels, strict=True)],
        carried=carried,
        evidence=evidence.digest,
        standing=earlier.standing if earlier else {},
    )


def unaudited(run: Run, terms: Terms) -> Certificate:
    """There has been no audit, so only the rows that were asked about are settled."""
    rows, given = run.summary["rows"], run.summary["labeled"]
    return Certificate(
        run=run.fingerprint,
        audits=[],
        **vars(terms),
        rows=rows,
        given=given,
        audited=0,
        accepted=0,
        review=rows - given,
        accepted_share=0,
        accepted_error_bound=None,
        least_probability=None,
        blank=0,
        unreached=0,
        error=0,
        error_interval=[0, int(given < rows)],
        classes=[],
        confusion=[],
        curve=[],
        advice=[],
        warnings=[],
        cut="0" * 16,
        answers=[],
    )


def _rows_before(run: Run, reopens: bool, cuts: Ints) -> Ints:
    count = partial(_count_block, scores_only(run.model), len(run.classes), reopens, cuts)
    calls = [(block,) for block in run.blocks]
    counts = run_tasks(count, calls, title="Counting the accepted rows", most_per_task=BLOCKS_PER_TASK)
    return sum(counts, np.zeros((len(cuts), len(run.classes)), np.int64))


def _count_block(model: Model, n_classes: int, reopens: bool, cuts: Ints, block: RunBlock) -> Ints:
    rows, order = open_rows(model, reopens, block), np.argsort(cuts)
    cells = np.searchsorted(cuts[order], rows.places, "right") * n_classes + rows.labels
    between = np.bincount(cells, minlength=(len(cuts) + 1) * n_classes).reshape(-1, n_classes)
    return between.cumsum(axis=0)[np.argsort(order)]


def _warnings(n_blank: int, new_classes: Mapping[str, int]) -> list[str]:
    warnings = [
        f"The auditor named the class {quoted(name)} in {count:,} of the rows, and the run has no such "
        "class. They count as wrong. If it is a slip, correct it; if not, refit with these labels."
        for name, count in new_classes.items()
    ]
    if n_blank:
        warnings.append(
            f"Rows left blank or removed count as wrong, and there are {n_blank:,}. If the sheet was sorted, "
            "all that were passed over in the order of the draw are among them."
        )
    return warnings


def _advice(audits: Sequence[Audit], found: Judgement, share: float) -> list[str]:
    if left := found.n_unreached:
        return [f"{left:,} rows of the audit are still to do. The guarantee is strongest once they are done."]
    if share >= 0.99 or audits[0].terms.is_table:
        return []
    if not any(audit.draw.looks for audit in audits):
        return audits[-1].draw.advice
    return ["To accept more, label some of the rows for review, refit, and audit again."]
