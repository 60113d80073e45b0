"""The classes of a store, from the spellings in the label columns of its files."""

from collections import Counter
from collections.abc import Sequence

from dtmpm.core.arrays import UNLABELED
from dtmpm.data.ingest.writing import Findings
from dtmpm.data.labels.classes import Classes, class_numbers, find_class, settle_classes
from dtmpm.data.labels.gaps import LabelRule, unlabeled_marker
from dtmpm.data.readers.base import TableFile
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import quoted, value_key
from dtmpm.data.store.tables import Store
from dtmpm.errors import InputError


def new_classes(
    tables: Sequence[TableFile], findings: Findings, options: TableOptions
) -> tuple[LabelRule, Classes]:
    rule = _with_marker(LabelRule(options.unlabeled, options.spellings), findings, {}, tables)
    return rule, settle_classes(_by_file(tables, findings), rule)


def appended_classes(
    old: Store, stored: Counter[str], tables: Sequence[TableFile], findings: Findings, options: TableOptions
) -> tuple[LabelRule, Classes]:
    """One rule holds for the whole store, so under a new one the `stored` spellings are read anew."""
    rule = LabelRule(options.unlabeled, options.spellings).over(old.label_rule)
    rule = _with_marker(rule, findings, old.class_counts, tables)
    marker, before = rule.unlabeled, old.label_rule.unlabeled
    if marker is not None and (
        (before and value_key(marker) != value_key(before)) or find_class(old.classes, marker) is not None
    ):
        raise InputError(
            f"{quoted(marker)} would mean unlabelled in the new rows, but does not in {old.url}. "
            "Spell the labels as they are there, or make the store again with --unlabeled."
        )
    sources = _by_file(tables, findings)
    if rule.spellings != old.label_rule.spellings or (marker == "" and before is None):
        return rule, settle_classes({old.url: stored, **sources}, rule, dict.fromkeys(old.classes, 0))
    numbers = class_numbers(stored, old.classes, rule)
    gaps = [spelling for spelling, number in zip(stored, numbers, strict=True) if number == UNLABELED]
    return rule, settle_classes(sources, rule, old.class_counts, gaps)


def all_spellings(tables: Sequence[TableFile], findings: Findings) -> Counter[str]:
    return sum(_by_file(tables, findings).values(), Counter())


def _with_marker(
    rule: LabelRule, findings: Findings, known: dict[str, int], tables: Sequence[TableFile]
) -> LabelRule:
    if rule.unlabeled is not None:
        return rule
    # A stored class is known to be one, however many new rows have it.
    spellings = sum(findings.labels.values(), Counter(known))
    is_svmlight = tables[0].header is None
    if known and not is_svmlight:
        spellings = Counter({s: n if find_class(list(known), s) is None else 0 for s, n in spellings.items()})
    return rule._replace(unlabeled=unlabeled_marker(spellings, svmlight=is_svmlight))


def _by_file(tables: Sequence[TableFile], findings: Findings) -> dict[str, Counter[str]]:
    """The rows of a file without a label column are blank."""
    return {
        tables[number].url: findings.labels.get(number) or Counter({"": sum(s.n_rows for s in segments)})
        for number, segments in findings.by_file().items()
    }
