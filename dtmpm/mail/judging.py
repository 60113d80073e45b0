"""What the model makes of stored messages, once strangers and correspondents have been spared."""

from functools import partial
from itertools import compress

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.engine.source import Block
from dtmpm.learners.model import Model
from dtmpm.mail.correspondents import spared
from dtmpm.mail.rows import MessageRows
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State
from dtmpm.mail.strangers import held_back, known_words, vocabulary_in
from dtmpm.mail.verdicts import SPAM


def spam_probabilities(state: State, stored: Stored, model: Model, rows: MessageRows, is_new: Mask) -> Floats:
    """Only a message that `is_new` can be a stranger."""
    if not rows.keys:
        return np.empty(0)
    probabilities = rows.probabilities(model)[:, SPAM]
    if is_new.any() and (vocabulary := vocabulary_in(state)) is not None:
        new = MessageRows.of(state, stored, set(compress(rows.keys, is_new)))
        probabilities[is_new] = held_back(probabilities[is_new], known_words_of(new, vocabulary))
    return spared(state, stored, rows.keys, probabilities)


def known_words_of(rows: MessageRows, vocabulary: Ints) -> Floats:
    return np.concatenate([np.empty((0, 2)), *rows.source().scan(partial(_known_in_block, vocabulary), None)])


def _known_in_block(vocabulary: Ints, block: Block) -> Floats:
    return known_words(vocabulary, block.features())
