"""A forest of randomised trees, each of which predicts the rows that it was not shown."""

from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats, Ints, dense
from dtmpm.features.trees import LogOddsMap, Tree, TreesMap, tree_inputs
from dtmpm.learners.auto.candidate import Predictor, Task, fit_temperature

_TREES, _LEAST_TREES = 120, 30
_WORK = 500_000  # In rows shown to trees; bounds the time.
_SHOWN = 0.8
_MOST_SHOWN = 30_000
_MOST_LEAVES = 4_000  # Bounds the model's size.
_SMOOTHING = 0.05  # The share of a vote that is spread over all classes.


def fit_forest(task: Task) -> Predictor:
    import sklearn
    from sklearn.tree import DecisionTreeClassifier

    examples, rng = task.examples, np.random.default_rng(task.seed)
    X, y, judged = tree_inputs(task.view.maps, examples.X), examples.y, examples.n_judged
    shown = int(np.clip(_SHOWN * len(y), 1, _MOST_SHOWN))
    votes, voters = np.zeros((judged, examples.n_classes)), np.zeros((judged, 1))
    trees, state = [], np.random.RandomState(rng.integers(2**32))
    with sklearn.config_context(skip_parameter_validation=True):
        for number in range(int(np.clip(_WORK // shown, _LEAST_TREES, _TREES))):
            rows, hidden = np.split(rng.permutation(len(y)), [shown])
            # Exact cuts find sharp steps, and random ones follow smooth borders.
            learner = DecisionTreeClassifier(
                splitter="random" if number % 2 or examples.n_classes > 30 else "best",
                max_features="sqrt",
                min_samples_leaf=1 + shown // (2 * _MOST_LEAVES),
                random_state=state,
            ).fit(X[rows], y[rows], check_input=False)
            trees.append(tree := _plain_tree(learner.tree_, learner.classes_, examples.n_classes))
            hidden = hidden[hidden < judged]
            votes[hidden] += dense(tree.values[learner.tree_.apply(X[hidden])])
            voters[hidden] += 1
    log_odds = LogOddsMap(_SMOOTHING / examples.n_classes, 1.0, examples.n_scores)
    held = log_odds(votes / np.maximum(voters, 1))
    temperature = fit_temperature(held, y[:judged], usual=1.2)
    maps = TreesMap.of(trees, 1 / len(trees)), LogOddsMap(log_odds.floor, temperature, examples.n_scores)
    meaning = "rows that fall on the same side of a few cuts share a class"
    return Predictor.single("forest", meaning, task, held * temperature, maps=(*task.view.maps, *maps))


def _plain_tree(fitted: Any, classes: Ints, n_classes: int) -> Tree:
    shares: Floats = np.zeros((fitted.node_count, n_classes), np.float32)
    shares[:, classes] = fitted.value[:, 0]
    return Tree.of_sklearn(fitted, shares)
