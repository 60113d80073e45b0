"""Fit the candidates to a pool's views as one ensemble, and assess it."""

from collections.abc import Sequence

from dtmpm.core.arrays import Matrix
from dtmpm.learners.auto.apart import fit_apart
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.candidate import Candidate, Predictor, Task
from dtmpm.learners.auto.candidates import CANDIDATES, PRIORS, auditioned
from dtmpm.learners.auto.ensemble import Ensemble
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.linear import REGS
from dtmpm.learners.auto.mixture import is_mixture, with_mixture
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.auto.sampling import Sampling
from dtmpm.learners.auto.settings import AutoSettings


def fit_allowed(
    pool: Pool,
    settings: AutoSettings,
    examples: Examples,
    guides: Sequence[Candidate] = (),
    relatives: Relatives | None = None,
) -> Ensemble:
    # Whoever sets the noise level is tuning the linear models, and would not see it among the others.
    is_free = isinstance(settings.reg, str)
    candidates = [each for each in CANDIDATES if not each.is_curved or (settings.curved and is_free)]
    candidates += guides
    if is_free:
        return with_mixture(fit_ensemble(pool, examples, candidates, relatives=relatives))
    return fit_ensemble(pool, examples, candidates, [float(settings.reg)], relatives)


def fit_ensemble(
    pool: Pool,
    examples: Examples,
    candidates: Sequence[Candidate],
    regs: Sequence[float] = REGS,
    relatives: Relatives | None = None,
) -> Ensemble:
    """The examples must be in random order."""
    return Ensemble.of(fit_members(pool, examples, candidates, regs, relatives), relatives)


def fit_members(
    pool: Pool,
    examples: Examples,
    candidates: Sequence[Candidate],
    regs: Sequence[float] = REGS,
    relatives: Relatives | None = None,
) -> list[tuple[Candidate, Task, Predictor]]:
    tasks = [Task(view, examples, regs, pool.n_rows, pool.seed, pool) for view in pool.views]
    return [
        (candidate, task, predictor)
        for task in tasks
        for candidate in auditioned(task, [each for each in candidates if task.view.span.kind in each.kinds])
        if (predictor := fit_apart(candidate, task, relatives))
    ]


def assess(
    ensemble: Ensemble, pool: Pool, examples: Examples, unlabeled: Matrix, relatives: Relatives | None = None
) -> Assessment:
    y = examples.y[: examples.n_judged]
    sampling = Sampling.of(pool, examples)
    found = Assessment.of(ensemble.model.columns(unlabeled), ensemble.loo_scores, y, sampling, relatives)
    return found.as_scored() if is_mixture(ensemble) else found


def assess_linear(pool: Pool, examples: Examples, unlabeled: Matrix) -> Assessment:
    """Say what the priors alone make of some rows. The papers' methods take their defaults from this."""
    examples = examples.shuffled(pool.seed)
    return assess(with_mixture(fit_ensemble(pool, examples, [PRIORS])), pool, examples, unlabeled)
