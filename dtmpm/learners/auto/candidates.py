"""The table of candidates. A new one is a file and a row here."""

from dtmpm.core.spans import TABLE_SPAN, VECTOR_SPAN, WORDS_SPAN
from dtmpm.learners.auto.boosting import fit_boosting
from dtmpm.learners.auto.candidate import Candidate
from dtmpm.learners.auto.discriminant import fit_discriminant
from dtmpm.learners.auto.forest import fit_forest
from dtmpm.learners.auto.graph import fit_graph
from dtmpm.learners.auto.kernel import fit_kernel
from dtmpm.learners.auto.linear import fit_priors
from dtmpm.learners.auto.logistic import fit_logistic

_ANY_VIEW = (TABLE_SPAN, VECTOR_SPAN, WORDS_SPAN)


def _growing(n_labels: int) -> float:
    """A curved model needs many labels to do what the priors do with a few."""
    return n_labels / (n_labels + 150)


PRIORS = Candidate("priors", _ANY_VIEW, fit_priors, lambda _: 1.0)
CANDIDATES = (
    PRIORS,
    Candidate("logistic regression", _ANY_VIEW, fit_logistic, _growing),
    Candidate("class means", (TABLE_SPAN, VECTOR_SPAN), fit_discriminant, _growing),
    Candidate("graph", (WORDS_SPAN,), fit_graph, lambda _: 1.0, is_curved=True),
    Candidate("graph", (VECTOR_SPAN,), fit_graph, lambda _: 3.0, is_curved=True),
    Candidate("forest", (TABLE_SPAN,), fit_forest, _growing, is_curved=True),
    Candidate("boosted trees", (TABLE_SPAN,), fit_boosting, _growing, is_curved=True),
    Candidate("kernel", (TABLE_SPAN,), fit_kernel, _growing, is_curved=True),
)
