"""The contract between a learner and its callers.

A learner is a function `(source, settings, hooks) -> Fit`. Its settings are a frozen, keyword-only
dataclass whose fields are exactly its estimator's parameters, less `unlabeled`; they check
themselves when made.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

from dtmpm.core.arrays import Floats, Ints
from dtmpm.engine.source import Block, Source, require_finite
from dtmpm.learners.hints import SourceHints
from dtmpm.learners.model import Embeds, Model, ScoringPlan
from dtmpm.learners.scoring import plan_pass, read_once, read_scores

Sink = Callable[[Block, Model, Floats], None]
"""Stores one block's scores. It runs on a worker, perhaps more than once; the last call counts."""


class Checkpoint(Protocol):
    """Keeps a learner's state between passes, as arrays and JSON values, so that a stopped fit can go on."""

    def load(self, name: str) -> Mapping[str, Any] | None: ...

    def save(self, name: str, state: Mapping[str, Any]) -> None: ...


@dataclass(frozen=True)
class Hooks:
    """With a `sink`, a learner hands it every block's final scores before it returns.

    `hints` are for the learners that take them.
    """

    sink: Sink | None = None
    checkpoint: Checkpoint | None = None
    hints: SourceHints | None = None

    @property
    def reads_all(self) -> bool:
        """Whether the fit must end with a pass, which verifies every row that its sample took on trust."""
        return self.sink is not None


NO_HOOKS = Hooks()


class HeldOut(NamedTuple):
    """Labelled rows, in row order, with their labels and each class's probability without that label."""

    row_numbers: Ints
    y: Ints
    probabilities: Floats


@dataclass(frozen=True)
class Fit:
    """A model and the story of its training. All but `model` and `held_out` holds JSON values only.

    `history` has one entry a round. `details` holds figures particular to the method; each becomes
    a key of the run's summary and, with a trailing underscore, an attribute of the estimator.
    """

    model: Model
    rounds: int
    converged: bool
    history: list[dict[str, Any]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    held_out: HeldOut | None = None


def write_scores(source: Source, model: Model, sink: Sink | None) -> None:
    """Make the last pass of a learner that has no check of its own to make in it."""
    if sink is not None:
        for _ in source.scan(partial(_write_block, model, plan_pass(model, source), sink), "Labelling"):
            pass


def _write_block(model: Model, plan: ScoringPlan, sink: Sink, block: Block) -> None:
    if model.hint_rule and model.shortcut and plan.embeds is Embeds.NOTHING:
        block = read_once(block)  # The sink scores some rows again.
    scores = read_scores(plan, block)
    require_finite(scores, block.row_numbers)
    sink(block, model, scores)
