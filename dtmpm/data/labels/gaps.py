"""Which labels mean that a row has none."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dtmpm.data.labels.exports import bare_key
from dtmpm.data.readers.spelling import BLANKS, MISSING, quoted
from dtmpm.errors import DtmpmWarning, InputError, Remedy

MERGE, KEEP = "merge", "keep"

# Programs write these for a gap, but they also name North America, sodium and a null result.
GAP_WORDS = frozenset({"na", "n/a", "n.a", "null"})
_MARKERS = MISSING - BLANKS | {"-1", "unknown", "unlabeled", "unlabelled"}
_PUT_OFF = frozenset({"tbd", "todo", "to do", "skip", "skipped", "unsure", "not sure", "??", "???"})
# These are classes often enough to be doubted only where most rows hold them.
_FILLERS = _PUT_OFF | {"pending", "unassigned", "unclassified", "unrated", "unset", "undefined", "no label"}
_FILLERS |= {"-9", "-99", "-999", "-9999", "99", "999", "9999"}
NO_ANSWERS = _PUT_OFF | _MARKERS - {"-1", "none"}  # These are seldom classes.
_STRAY_ROWS = 2  # So few rows of a gap word are someone's way to skip them, not a class.

Spellings = Mapping[str, Mapping[str, int]]  # For each file or other source, the rows of each spelling.


class LabelRule(NamedTuple):
    """What the user has said of the labels: the options of the same names."""

    unlabeled: str | None = None
    spellings: str | None = None

    def over(self, earlier: "LabelRule") -> "LabelRule":
        unlabeled = earlier.unlabeled if self.unlabeled is None else self.unlabeled
        return LabelRule(unlabeled, self.spellings or earlier.spellings)


def label_key(spelling: str, unlabeled: str | None = None) -> str:
    """Return what the spellings of one class share, or the empty string for what is usually no label."""
    key = bare_key(spelling)
    return "" if key in BLANKS or (unlabeled is not None and key == bare_key(unlabeled)) else key


def find_gaps(
    sources: Spellings,
    rule: LabelRule,
    known: Mapping[str, int],
    settled: Collection[str] = (),
    *,
    typed: bool = False,
) -> tuple[set[str], list[DtmpmWarning]]:
    """Return the spellings that mean no label, and any doubts. Those that are `settled` did so before.

    In a table, a gap word that most rows hold is plainly its marker. Among `typed` labels it may be a class.
    """
    total: Counter[str] = sum(map(Counter, sources.values()), Counter())
    gaps = {spelling for spelling in total.keys() - known if not label_key(spelling, rule.unlabeled)}
    sizes = _by_key(known) + _by_key({spelling: total[spelling] for spelling in total.keys() - gaps})
    blanks = _by_key({spelling: total[spelling] for spelling in gaps})
    marker, known_keys = bare_key(rule.unlabeled or ""), set(map(bare_key, known))
    words = blanks.keys() & GAP_WORDS - {marker, *map(bare_key, settled)}
    doubts = []
    for key in sorted(words):
        spellings = sorted(spelling for spelling in gaps if bare_key(spelling) == key)
        rows, others = blanks[key], blanks.total() - blanks[key]
        is_few = rows <= 10 * sizes.total()
        is_class_sized = rows > _STRAY_ROWS and (
            rows <= 1.5 * max(sizes.values(), default=0) or (is_few and len(words) == 1 and 2 * rows < others)
        )
        is_the_marker = not typed and not (is_few and (others or rows <= sizes.total()))
        if key in known_keys or rule.unlabeled == "" or (rule.spellings == KEEP and is_class_sized):
            gaps -= set(spellings)
        elif rule.spellings != MERGE and (is_class_sized or not is_the_marker):
            where = next(name for name, found in sources.items() if spellings[0] in found)
            fact = f"In {where}, {_rows(rows)} labelled {quoted(spellings[0])}"
            as_gap, as_class = _remedies(rule, spellings[0])
            if is_class_sized and marker not in GAP_WORDS:
                raise InputError(f"{fact}, which may be a class or mean unlabelled.", as_class, as_gap)
            doubts.append(DtmpmWarning(f"{fact}, which is read as unlabelled.", as_class))
    if rule.unlabeled is None:
        for where, found in sources.items():
            doubts += _doubt_fillers(where, _by_key(found), known_keys, len(sizes))
    return gaps, doubts


def _remedies(rule: LabelRule, word: str) -> tuple[Remedy, Remedy]:
    option, as_gap, as_class = ("spellings", MERGE, KEEP) if rule.unlabeled else ("unlabeled", word, "")
    return Remedy(option, as_gap, "if it means unlabelled"), Remedy(option, as_class, "if it is a class")


def _doubt_fillers(where: str, rows: Counter[str], known: set[str], n_classes: int) -> list[DtmpmWarning]:
    doubts = []
    for key in sorted(rows.keys() & (_MARKERS | _FILLERS) - known) if n_classes > 2 else ():
        fact = f"In {where}, {_rows(rows[key])} labelled {quoted(key)}"
        as_gap, as_class = _remedies(LabelRule(), key)
        if 2 * rows[key] > rows.total() and rows[key] > _STRAY_ROWS and len(rows) > 2:
            raise InputError(f"{fact}, which may be a class or mean unlabelled.", as_gap, as_class)
        if key in NO_ANSWERS:
            doubts.append(DtmpmWarning(f"{fact}, which is read as a class.", as_gap))
    return doubts


def unlabeled_marker(spellings: Mapping[str, int], *, svmlight: bool) -> str | None:
    """Return the label of a table that means unlabelled by convention, or refuse one that only might."""
    rows: Counter[str] = Counter()
    for spelling, count in spellings.items():
        rows[label_key(spelling)] += count
    keys = set(rows) - {""}
    if svmlight and {"-1", "0"} <= set(rows) <= {"-1", "0", "1"}:
        return "0"
    suspects = keys & _MARKERS
    outnumbering = max(rows["0"], rows["-1"]) if keys == {"-1", "0", "1"} else 0
    if len(keys) > 2 and (
        markers := sorted(k for k in suspects if rows[k] and max(rows[k], outnumbering) > rows[""])
    ):
        doubt = "-1 or 0" if outnumbering else markers[0]
        shown = ", ".join(map(quoted, sorted(keys)[:8]))
        blank = "Few labels are blank" if rows[""] else "No label is blank"
        raise InputError(
            f"{blank}, and among the labels ({shown}) {doubt} may mean unlabelled.",
            Remedy("unlabeled", markers[0], "or whichever does"),
            Remedy("unlabeled", "", "if every value is a class"),
        )
    return None


def _by_key(spellings: Mapping[str, int]) -> Counter[str]:
    rows: Counter[str] = Counter()
    for spelling, count in spellings.items():
        rows[bare_key(spelling)] += count
    return rows


def _rows(count: int) -> str:
    return "1 row is" if count == 1 else f"{count:,} rows are"
