"""What guides a fit besides its labels. A run and a project's refit both take it from here."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from dtmpm.core.arrays import Floats
from dtmpm.data.embedding.demand import embed_texts
from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.data.encoding import Encoding
from dtmpm.data.labels.classes import find_class
from dtmpm.data.labels.descriptions import readable
from dtmpm.errors import InputError, Remedy
from dtmpm.learners.auto.candidate import Candidate
from dtmpm.learners.auto.naming import naming_guide


def name_guides(
    descriptions: Mapping[str, str], classes: Sequence[str], encoding: Encoding
) -> tuple[Candidate, ...]:
    """A class that has no description, or a blank one, goes by its name."""
    if not descriptions:
        return ()
    if encoding.embedding is None:
        raise InputError(
            "Descriptions of classes are compared with embedded texts, and no column is embedded.",
            Remedy("embed", when="with a column of text"),
        )
    texts = [readable(name) for name in classes]
    for name, text in descriptions.items():
        if (number := find_class(classes, name)) is None:
            raise InputError(
                f"The described class {name!r} is not one that this fit tells apart. Descriptions cannot "
                "set one class against several: leave --positive out."
            )
        texts[number] = text or texts[number]
    return (naming_guide(_embedded(encoding.embedding, tuple(texts))),)


@lru_cache(maxsize=1)  # A project refits after every few answers.
def _embedded(model: EmbeddingModel, texts: tuple[str, ...]) -> Floats:
    return embed_texts(model, texts).astype(float)
