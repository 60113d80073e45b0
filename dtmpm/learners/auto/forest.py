"""A forest of randomised trees, each of which predicts the rows that it was not shown."""

import math

import numpy as np

from dtmpm.features.trees import LogOddsMap, Tree, TreesMap, tree_inputs
from dtmpm.learners.auto.candidate import Predictor, Task, fit_temperature

_TREES, _LEAST_TREES = 120, 30
_WORK = 500_000  # In rows shown to trees; bounds the time.
_SHOWN = 0.8
_MOST_SHOWN = 30_000
_MOST_LEAVES = 4_000  # Bounds the model's size.
_MOST_CLASSES_CUT_EXACTLY = 30  # The search for the best cut takes time for each class.
_SMOOTHING = 0.05  # The share of a vote that is spread over all classes.


def fit_forest(task: Task) -> Predictor:
    from dtmpm.core.growing import Binned, Growth, Targets

    examples, rng = task.examples, np.random.default_rng(task.seed)
    X, y, judged = tree_inputs(task.view.maps, examples.X), examples.y, examples.n_judged
    binned, targets = Binned.of(X), Targets.of_classes(y, examples.n_classes)
    shown = int(np.clip(_SHOWN * len(y), 1, _MOST_SHOWN))
    votes, voters = np.zeros((judged, examples.n_classes)), np.zeros((judged, 1))
    trees = []
    for number in range(int(np.clip(_WORK // shown, _LEAST_TREES, _TREES))):
        growth = Growth(
            n_tried=math.isqrt(X.shape[1]),
            least_leaf=1 + shown // (2 * _MOST_LEAVES),
            # Exact cuts find sharp steps, and random ones follow smooth borders.
            random_cuts=number % 2 == 1 or examples.n_classes > _MOST_CLASSES_CUT_EXACTLY,
        )
        rows = rng.permutation(len(y))
        *tree, leaves = grown = growth.grow(binned, targets, rows, shown, rng)
        trees.append(Tree.compact(*tree))
        hidden = rows[shown:][rows[shown:] < judged]
        votes[hidden] += grown.values[leaves[hidden]]
        voters[hidden] += 1
    log_odds = LogOddsMap(_SMOOTHING / examples.n_classes, 1.0, examples.n_scores)
    loo_scores = log_odds(votes / np.maximum(voters, 1))
    temperature = fit_temperature(loo_scores, y[:judged], usual=1.2)
    maps = TreesMap.of(trees, 1 / len(trees)), LogOddsMap(log_odds.floor, temperature, examples.n_scores)
    meaning = "rows that fall on the same side of a few cuts share a class"
    return Predictor.single("forest", meaning, task, loo_scores * temperature, maps=(*task.view.maps, *maps))
