"""Small tables with known classes, for the tests of projects and of the page."""

import numpy as np
import pandas as pd


def customers(n_rows=600, seed=0):
    """Return a table, and the true class by id. Whoever has made over five calls leaves."""
    random = np.random.default_rng(seed)
    leaves = random.random(n_rows) < 0.4
    table = pd.DataFrame(
        {
            "key": [f"c-{row}" for row in range(n_rows)],
            "calls": np.where(leaves, random.integers(6, 12, n_rows), random.integers(0, 6, n_rows)),
            "months": np.round(random.normal(np.where(leaves, 10, 30), 4), 1),
            "plan": random.choice(["basic", "plus", "family"], n_rows),
        }
    )
    return table, pd.Series(np.where(leaves, "leaves", "stays"), table["key"].rename("id"))


def overlapping_customers(n_rows, seed=0):
    """Likewise, but the classes overlap, so that an audit accepts only some of the rows."""
    random = np.random.default_rng(seed)
    leaves = random.random(n_rows) < 0.4
    months = np.round(random.normal(np.where(leaves, 20, 30), 3.8), 3)
    table = pd.DataFrame({"key": [f"c-{row}" for row in range(n_rows)], "months": months})
    table["spend"] = np.round(random.normal(50, 9, n_rows), 2)
    return table, pd.Series(np.where(leaves, "leaves", "stays"), table["key"].rename("id"))
