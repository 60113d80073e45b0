"""Judge one message with the last model. Delivery waits for this, so it imports little."""

from functools import partial

from dtmpm.errors import InputError
from dtmpm.mail.identity import bare, message_key, why_not_mail
from dtmpm.mail.message import count_words, read_message
from dtmpm.mail.state import State, reading
from dtmpm.mail.verdicts import NAMES, SPAM


def classify(folder: str, raw: bytes) -> tuple[str, float]:
    """Return the verdict and the probability of spam."""
    if reason := why_not_mail(bare(raw)):
        raise InputError(f"Standard input holds no message ({reason}).")
    return reading(folder, partial(_judge, raw))


def _judge(raw: bytes, state: State) -> tuple[str, float]:
    if (given := state.labels().get(message_key(bare(raw)))) is not None:
        return NAMES[given], float(given)
    model, space = state.model(), state.read("space")
    if model is None or space is None:
        raise InputError(
            f"{state.folder} has no model yet. Label some spam and some ham, then run `dtmpm mail sync`."
        )
    embedded = space["map"](count_words([read_message(raw).words]))
    probabilities = model.probabilities(model.scores(embedded))[:, SPAM]
    return NAMES[state.manifest.cutoffs.verdicts(probabilities)[0]], float(probabilities[0])
