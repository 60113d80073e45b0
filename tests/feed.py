"""A feed of customers by the day, and a person who knows each one's class from the sheet alone."""

import numpy as np
import pandas as pd

from dtmpm import Project

DAILY_ROWS = 400


def rows_of_day(number, n_fraud=0):
    rng = np.random.default_rng(number)
    months = rng.normal(rng.choice([10, 30], DAILY_ROWS), 3)
    spend = rng.normal(np.where(np.arange(DAILY_ROWS) < n_fraud, 150, 50), 6)
    keys = np.arange(DAILY_ROWS) + number * DAILY_ROWS
    return pd.DataFrame({"key": keys, "months": months.round(2), "spend": spend.round(2)})


def classes_of(rows, contrary=False):
    usual = np.where((rows["months"] > 20) != contrary, "stays", "leaves")
    return pd.Series(np.where(rows["spend"] > 100, "fraud", usual), rows.index)


def fill(sheet, contrary=False):
    rows = pd.read_csv(sheet)
    rows.assign(label=classes_of(rows, contrary)).to_csv(sheet, index=False)


def finished_project(folder):
    project = Project(folder, data=rows_of_day(0), id="key")
    project.finish(classes_of, seed=1)
    return project
