"""Flip a tenth of 500 labels, and count how many are among the 50 most doubted. The peer needs cleanlab."""

import warnings

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from dtmpm.labeling.mistakes import doubtful_labels
from pipelines.benchmarks.trust.runs import fitted, parser_for, random_labels, tables

N_LABELS, N_FLIPPED, MOST_ROWS = 500, 50, 5_000


def flip(labels: pd.Series, rng: np.random.Generator) -> tuple[pd.Series, set[int]]:
    """Give some labels another of the labelled classes, each as likely as the next."""
    rows, classes = rng.choice(np.flatnonzero(labels.notna()), N_FLIPPED, replace=False), set(labels.dropna())
    noisy = labels.copy()
    noisy.iloc[rows] = [rng.choice(sorted(classes - {label})) for label in labels.iloc[rows]]
    return noisy, set(rows.tolist())


def cleanlab_doubts(table: pd.DataFrame, labels: pd.Series) -> dict[str, np.ndarray]:
    rows = np.flatnonzero(labels.notna())
    if "text" in table:
        has_spaces = table["text"].str.count(" ").median() > 1
        options = {} if has_spaces else {"analyzer": "char", "ngram_range": (1, 2)}
        X = TfidfVectorizer(sublinear_tf=True, **options).fit_transform(table["text"])[rows]
    else:
        columns = pd.get_dummies(table.drop(columns="label")).astype(float)
        X = columns.fillna(columns.median()).to_numpy()[rows]
    y = np.unique(labels.iloc[rows], return_inverse=True)[1]
    forest, folds = (
        RandomForestClassifier(100, random_state=0),
        StratifiedKFold(5, shuffle=True, random_state=0),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A rare class may have fewer labels than there are folds.
        chances = cross_val_predict(forest, X, y, cv=folds, method="predict_proba")
        issues = find_label_issues(y, chances, return_indices_ranked_by="self_confidence", n_jobs=1)
    ranked = np.argsort(get_label_quality_scores(y, chances), kind="stable")
    return {"cleanlab issues": rows[issues[:N_FLIPPED]], "cleanlab scores": rows[ranked[:N_FLIPPED]]}


def main() -> None:
    args, results = parser_for(__doc__).parse_args(), {}
    for name, whole in tables(args):
        table = whole[:MOST_ROWS]
        labels, flipped = flip(random_labels(table, N_LABELS), np.random.default_rng(1))
        run = fitted(table, labels, args.cache / f"{name}-flipped")
        ours = [doubt.row_number for doubt in doubtful_labels(run, N_FLIPPED)]
        found = {"dtmpm": ours, **cleanlab_doubts(table, labels)}
        results[name] = {method: len(flipped & set(rows)) for method, rows in found.items()}
    counts = pd.DataFrame(results).T
    print(counts.to_string(), counts.mean().round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
