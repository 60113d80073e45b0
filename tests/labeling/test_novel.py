import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import Project
from dtmpm.data.encoding import Encoding
from dtmpm.engine.source import Source
from dtmpm.errors import InputError
from dtmpm.labeling.novel import Territory, atlas_over, novel_questions
from dtmpm.learners.auto import pool

N_ROWS, N_LABELS = 3000, 100


@pytest.fixture
def table():
    """Two labelled kinds, and three rare ones: in a number, in a category and in the language of a note."""
    rng = np.random.default_rng(0)
    kind = np.array(["no", "yes"], object)[np.arange(N_ROWS) % 2]
    kind[500:512], kind[1500:1512], kind[2500:2512] = "huge", "boat", "foreign"
    words = np.array([a + b + "k" for a in "bcdfg" for b in "aeiou"])
    notes = [" ".join(rng.choice(words, 10)) for _ in kind]
    notes[2500:2512] = [" ".join(f"z{word}{at}" for word in notes[at].split()) for at in range(12)]
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=N_ROWS) + 3 * (kind == "yes") + 900 * (kind == "huge"),
            "draught": np.where(kind == "boat", 4, 0),
            "day": pd.date_range("2020-01-01", periods=N_ROWS)[rng.permutation(N_ROWS)],
            "note": notes,
        }
    )
    return frame, kind


@pytest.mark.parametrize("subject", ["run", "rows.csv --text note --labels labels.csv", "project"])
def test_the_command_asks_about_each_new_kind_once(dtmpm, table, subject):
    frame, kind = table
    frame.to_csv("rows.csv", index=False)
    pd.DataFrame({"id": range(N_LABELS), "label": kind[:N_LABELS]}).to_csv("labels.csv", index=False)
    if subject == "run":
        dtmpm("fit rows.csv --text note --labels labels.csv --out run")
    elif subject == "project":
        Project("project", "rows.csv", text="note").label("labels.csv")
    dtmpm(f"suggest {subject} --novel -n 10 --out sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    assert len(set(sheet["id"])) == 10
    assert sheet["id"].min() >= N_LABELS
    assert set(sheet["dtmpm_origin"]) == {"suggested"}
    assert {"huge", "boat", "foreign"} <= set(kind[sheet["id"][:5]])
    assert "1,000" in dtmpm.fails(f"suggest {subject} --novel -n 1001 --out more.csv")


def test_workers_find_sparse_rows_with_unseen_columns(dtmpm, cluster):
    rng = np.random.default_rng(0)
    firsts = np.where(np.arange(900) < 890, 30 * (np.arange(900) % 2), 9000)
    rows = [" ".join(f"{first + at}:1" for at in np.sort(rng.permutation(30)[:8]) + 1) for first in firsts]
    labels = [(-1, 1)[at % 2] if at < 40 else 0 for at in range(900)]
    Path("rows.svmlight").write_text(
        "".join(f"{label} {row}\n" for label, row in zip(labels, rows, strict=True))
    )
    dtmpm("fit rows.svmlight --unlabeled 0 --method mpm --reg 1 --out run")
    dtmpm("suggest run --novel -n 1 --out sheet.csv --scheduler", cluster.scheduler_address)
    assert pd.read_csv("sheet.csv")["id"][0] >= 890


def test_a_project_needs_no_label_and_moves_on_from_answered_and_skipped_kinds(table, tmp_path):
    frame, kind = table
    project = Project(tmp_path, frame, text="note")
    assert len(project.suggest(4, novel=True)) == 4
    project.label({row: kind[row] for row in [*range(N_LABELS), 500]})
    project.skip([2500])
    assert kind[project.suggest(1, novel=True).index].tolist() == ["boat"]
    with pytest.raises(InputError, match="one kind"):
        project.suggest(novel=True, review=True)


def test_later_suggestions_take_in_kinds_that_the_pool_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "POOL_ROWS", 1000)
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    pooled = pool.Pool.draw(Source.of_arrays(X, np.full(len(X), -1)), 0).row_numbers
    rare = np.setdiff1d(np.arange(5000, 5100), pooled)[:8]
    X[rare] += 500
    project = Project(tmp_path, X, seed=0)
    project.label({row: X[row, 0] > 0 for row in range(300)})
    assert not set(project.suggest(30).index) & set(rare)
    project.suggest(1, novel=True)
    suggested = project.suggest(30).index
    assert len(set(suggested)) == 30
    assert len(set(suggested) & set(rare)) == 1


@dataclass
class CountingPart:
    X: np.ndarray
    reads: list = field(default_factory=list)

    def features(self, rows=None):
        self.reads.append(len(self.X) if rows is None else len(rows))
        return self.X if rows is None else self.X[rows]


@pytest.fixture
def source():
    parts = list(map(CountingPart, np.random.default_rng(0).normal(size=(3, 1000, 4))))
    return Source(parts, [1000] * 3, 4, (), in_memory=True)


def test_the_kept_atlas_reads_only_new_labels_and_equals_a_fresh_one(source, tmp_path):
    territory = Territory(Encoding.of_matrix(4), 2000, str(tmp_path))

    def rows_read(labeled):
        fresh = atlas_over(territory._replace(folder=None), source, labeled)
        for part in source.parts:
            part.reads.clear()
        kept = pickle.loads(pickle.dumps(atlas_over(territory, source, labeled)))
        assert kept.coverage.points == pytest.approx(fresh.coverage.points, abs=1e-5)
        assert kept.coverage.bound == pytest.approx(fresh.coverage.bound, rel=1e-4)
        return [sum(part.reads) for part in source.parts]

    assert rows_read(np.arange(50)) == [1050, 1000, 0]
    assert rows_read(np.append(np.arange(50), [2001, 2002])) == [0, 0, 2]
    assert rows_read(np.arange(40)) == [40, 0, 0]
    Path(tmp_path, "atlas.zip").write_bytes(b"PK damaged")
    assert rows_read(np.arange(40)) == [1040, 1000, 0]
    territory = territory._replace(identity="other rows")
    assert rows_read(np.arange(40)) == [1040, 1000, 0]


@pytest.mark.parametrize(("n_rows", "n_labels"), [(1, 0), (2, 1), (2, 2), (5, 2)])
def test_tiny_tables_give_the_rows_that_they_have(source, n_rows, n_labels):
    source = replace(source, parts=[CountingPart(source.parts[0].X[:n_rows])], sizes=[n_rows])
    labeled = np.arange(n_labels)
    found = novel_questions(Territory(Encoding.of_matrix(4), n_rows), source, labeled, labeled, 20)
    assert sorted(found.rows) == list(range(n_labels, n_rows))
