"""Judge one message with the last model. Delivery waits for this, so it imports little."""

from functools import partial

from dtmpm.errors import InputError
from dtmpm.mail.answers import labels_with_answers
from dtmpm.mail.correspondents import correspondents_in, is_from
from dtmpm.mail.identity import bare, message_key, why_not_mail
from dtmpm.mail.message import count_words, read_message
from dtmpm.mail.notes import CLASSIFIED, add_notes
from dtmpm.mail.state import State, reading
from dtmpm.mail.strangers import HELD, held_back, known_words, vocabulary_in
from dtmpm.mail.verdicts import NAMES, SPAM


def classify(folder: str, raw: bytes) -> tuple[str, float]:
    """Return the verdict and the probability of spam."""
    if reason := why_not_mail(bare(raw)):
        raise InputError(f"Standard input holds no message ({reason}).")
    key = message_key(bare(raw))
    verdict, probability = reading(folder, partial(_judge, key, raw))
    add_notes(folder, CLASSIFIED, {key: verdict})
    return NAMES[verdict], probability


def _judge(key: bytes, raw: bytes, state: State) -> tuple[int, float]:
    if (given := labels_with_answers(state).get(key)) is not None:
        return given.kind, float(given.kind)
    if (model := state.model()) is None:
        raise InputError(
            f"{state.folder} has no model yet. Label some spam and some ham, then run `dtmpm mail sync`."
        )
    parsed = read_message(raw)
    counts = count_words([parsed.words])
    probabilities = model.probabilities(model.scores(counts))[:, SPAM]
    if (vocabulary := vocabulary_in(state)) is not None:
        probabilities = held_back(probabilities, known_words(vocabulary, counts))
    if is_from(correspondents_in(state), parsed.sender):
        probabilities = probabilities.clip(max=HELD)
    return int(state.manifest.cutoffs_in_force.verdicts(probabilities)[0]), float(probabilities[0])
