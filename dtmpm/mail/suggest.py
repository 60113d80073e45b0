"""Choose the messages most worth labelling.

Good mail that is taken for spam with confidence is in no doubt, so doubt alone never finds it. A part
of each batch is therefore typical mail of the spam side that is unlike anything labelled.
"""

import numpy as np

from dtmpm.core.origins import RANDOM, SUGGESTED
from dtmpm.labeling.suggest import suggest_rows
from dtmpm.mail.answers import labels_with_answers
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State
from dtmpm.mail.verdicts import Verdicts

_CHECKED_SHARE = 0.3
_CONFIDENT = 0.8


def suggest_messages(state: State, verdicts: Verdicts, count: int) -> dict[bytes, int]:
    """Return the origin that each one's label will have, by its key, best first."""
    labels, stored = labels_with_answers(state), Stored.of(state)
    confident = {
        verdicts.keys[row] for row in np.flatnonzero(verdicts.probabilities > _CONFIDENT).tolist()
    } - labels.keys()
    checks: list[bytes] = []
    if confident and (wanted := round(_CHECKED_SHARE * count)):
        side = MessageRows.of(state, stored, confident | labels.keys())
        checks = [side.keys[row] for row in suggest_rows(side.source(labels), None, wanted).row_numbers]
    rows = MessageRows.of(state, stored, {*verdicts.keys, *labels})
    if not rows.keys:
        return {}
    numbers, origins = suggest_rows(rows.source(labels), state.model(), count)
    usual = {rows.keys[row]: origin for row, origin in zip(numbers, origins.tolist(), strict=True)}
    random = {key: origin for key, origin in usual.items() if origin == RANDOM}
    useful = [key for key in dict.fromkeys([*checks, *usual]) if key not in random]
    return dict.fromkeys(useful[: count - len(random)], SUGGESTED) | random
