"""Several people's answers: the vote, ties, agreement, and what becomes of them in audits."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtmpm import Project
from dtmpm.data.labels.agreement import agreement
from dtmpm.data.labels.votes import Vote, poll
from dtmpm.labeling.project.actions import Author
from dtmpm.labeling.project.desk import Desk
from dtmpm.labeling.project.folder import Workspace
from tests.labeling.test_project_log import labels_of, new_log
from tests.projects import customers

pytestmark = pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")

TABLE, TRUTH = customers()
WRONG = TRUTH.map({"leaves": "stays", "stays": "leaves"})
FIT = "fit data.csv --id key --method mpm --out run --overwrite"


def save(path, labels):
    Path(path).parent.mkdir(exist_ok=True)
    labels.rename("label").to_csv(path)


def fill(path, labels, out=None):
    sheet = pd.read_csv(path)
    sheet.assign(label=labels[sheet["id"]].to_numpy()).to_csv(out or path, index=False)
    return sheet


@pytest.fixture
def people(dtmpm):
    TABLE.to_csv("data.csv", index=False)
    Project("p", data=TABLE, id="key")
    return [Project("p", annotator=name) for name in ("ann", "bob", "cy")]


@pytest.mark.parametrize(
    ("answers", "label"),
    [
        ("ann:a bob:a cy:b", "a"),
        ("ann:a bob:b", None),
        ("ann:a bob:b cy:c", None),
        ("ann:a ann:b", "b"),
        ("ann:a bob:b bob:b bob:b", None),
        ("ann:a bob:a :b", "b"),
        (":b ann:a", "a"),
        ("ann:a bob:b :c", "c"),
        ("ann:a bob:b :c ann:a bob:b", "c"),
        ("ann:a bob:b :c :a", "a"),
        ("ann:a bob:b ann:a!", "a"),
        ("ann:a bob:b cy:c! cy:d", "d"),
        ("ann:a bob:b ann:a! cy:b", "b"),
        ("ann:a bob:a cy:b!", "a"),
        ("ann:a bob:", "a"),
    ],
)
def test_the_rule(answers, label):
    pairs = (answer.split(":") for answer in answers.split())
    assert poll(Vote(said.strip("!") or None, name, "!" in said) for name, said in pairs).label == label


def test_alpha_is_that_of_krippendorffs_own_example():
    """Four observers and twelve units with gaps, whose nominal alpha is 0.743."""
    said = {"a": "123321412...", "b": "1233224125.3", "c": ".3332342251.", "d": "12332441251."}
    votes = {
        row: [Vote(labels[row], name) for name, labels in said.items() if labels[row] != "."]
        for row in range(12)
    }
    assert agreement(votes)["alpha"] == pytest.approx(0.743, abs=5e-4)


@pytest.mark.parametrize("per_row", [2, 3])
@pytest.mark.parametrize(("last", "named"), [(0.35, ["cy"]), (0.05, [])])
def test_only_a_careless_person_is_named(per_row, last, named):
    random, rates = np.random.default_rng(0), {"ann": 0.05, "bob": 0.05, "cy": last}
    votes = {
        row: [
            Vote("ab"[(row + int(random.random() < rates[name])) % 2], name)
            for name in random.choice(list(rates), per_row, replace=False)
        ]
        for row in range(300)
    }
    assert [each["name"] for each in agreement(votes)["annotators"] if each["careless"]] == named


WHO, CLASS = st.sampled_from(["ann", "bob", "cy"]), st.sampled_from("abc")


@given(st.lists(st.tuples(WHO, st.none() | st.tuples(st.integers(0, 1), CLASS)), max_size=30))
def test_the_log_is_a_count_of_what_each_person_has_not_undone(steps):
    log, stacks = new_log(), {name: [{}] for name in ("ann", "bob", "cy")}
    log.add_classes("abc", Author("start"))
    for name, answer in steps:
        author, stack = Author("python").signed(name), stacks[name]
        if answer is None:
            assert (log.undo(author, author.own) is not None) == (len(stack) > 1)
            stacks[name] = stack[:-1] or stack
        elif log.record(dict([answer]), {}, author):
            stack.append(stack[-1] | dict([answer]))
        expected = {}
        for row in (0, 1):
            if counts := Counter(own[-1][row] for own in stacks.values() if row in own[-1]):
                best = [label for label in counts if counts[label] == max(counts.values())]
                expected[row] = best[0] if len(best) == 1 else None
        assert labels_of(log) == expected
        assert (log.n_disputed(), log.n_skipped()) == (list(expected.values()).count(None), 0)
        assert +Counter(log.counts()) == Counter(filter(None, expected.values()))


def test_votes_follow_renames_and_a_merge_ends_a_tie():
    log, (ann, bob, cy) = new_log(), (Author("python").signed(name) for name in ("ann", "bob", "cy"))
    log.record({0: "a", 1: "a"}, {}, ann, new_classes=True)
    log.record({0: "b", 1: "b"}, {}, bob, new_classes=True)
    log.rename_class("a", "x", cy)
    log.record({1: "x"}, {}, cy)
    assert labels_of(log) == {0: None, 1: "x"}
    log.rename_class("x", "b", cy)
    assert labels_of(log) == {0: "b", 1: "b"}
    log.undo(cy)
    assert labels_of(log) == {0: None, 1: "x"}


@pytest.mark.parametrize("source", ["answers", "answers/*.csv", "long.csv"])
def test_files_vote_and_the_careless_one_is_named(dtmpm, people, source):
    said = {"ann": TRUTH[:60], "bob": TRUTH[:60].str.upper(), "zoe": pd.concat([WRONG[:20], TRUTH[20:60]])}
    for name, labels in said.items():
        save(f"answers/{name}.csv", labels)
    pd.concat(said, names=["annotator"]).rename("label").to_csv("long.csv")
    summary = dtmpm.json(f"{FIT} --labels {source}")
    assert dtmpm.export("run")["label"].str.lower()[:60].tolist() == TRUTH[:60].tolist()
    assert any("'zoe' looks careless" in warning for warning in summary["warnings"])
    assert "zoe 33% (careless)" in dtmpm("info run").out
    people[0].add_classes("leaves", "stays")
    assert Project("p").label(source) == 60
    assert people[0].labels["label"].tolist() == TRUTH[:60].tolist()
    assert dtmpm.json("info p")["agreement"] == summary["agreement"]


def test_a_tie_in_files_is_no_label_until_one_answer_settles_it(dtmpm, people):
    TABLE.assign(label=TRUTH[:2].reindex(TRUTH.index).to_numpy()).to_csv("data.csv", index=False)
    save("answers/ann.csv", TRUTH[:40])
    save("answers/bob.csv", WRONG[:5])
    fit = f"{FIT} --label label --labels"
    assert dtmpm.json(f"{fit} answers/ann.csv --labels answers/bob.csv")["labeled"] == 40
    assert dtmpm.json(f"{fit} answers")["labeled"] == 35
    assert (dtmpm.export("run", "--with", "source")["source"][:5] == "predicted").all()
    dtmpm("report run --out report.html")
    assert "5 are tied" in Path("report.html").read_text()
    dtmpm("suggest run --disputed --out ties.csv")
    assert fill("ties.csv", TRUTH, "answers/a.csv")["id"].tolist() == TRUTH.index[:5].tolist()
    summary = dtmpm.json(f"{fit} answers")
    assert (summary["labeled"], summary["agreement"]["disputed"]) == (40, 0)
    assert "a column 'annotator'" in dtmpm.fails(f"{fit} answers --annotator ann")


def test_a_tie_in_a_project(people):
    ann, bob, _ = people
    ann.label(TRUTH[:40])
    ann.label(pd.DataFrame({"label": WRONG[:3], "annotator": "Bob"}))
    assert ann.label(TRUTH[:40]) == 0
    assert len(ann.labels) == 37
    assert ann.progress()["agreement"]["disputed"] == 3
    assert ann.label(TRUTH[ann.suggest(2, disputed=True).index]) == 2
    assert bob.suggest(disputed=True).index.tolist() == ["c-2"]
    assert not bob.undo()
    assert ann.undo()
    assert len(ann.labels) == 37
    assert ann.fit().summary["agreement"]["disputed"] == 3
    ann.finish(lambda rows: TRUTH[rows.index])
    assert (ann.export()["label"][:3] == TRUTH[:3]).all()


@pytest.mark.parametrize("subject", ["run", "p"])
def test_auditors_who_disagree_are_warned_of(dtmpm, people, subject):
    save("labels.csv", TRUTH[:60])
    dtmpm(f"{FIT} --labels labels.csv" if subject == "run" else "fit p --labels labels.csv")
    dtmpm(f"audit {subject} -n 100 --seed 0 --out audit.csv")
    differ = fill("audit.csv", TRUTH, "ann.csv")["id"][:10]
    fill("audit.csv", TRUTH.mask(TRUTH.index.isin(differ), WRONG), "bob.csv")
    out = "--out certificate.json --overwrite"
    assert dtmpm.json(f"certify {subject} ann.csv --annotator ann {out}")["warnings"] == []
    tied = dtmpm.json(f"certify {subject} bob.csv --annotator bob {out}")
    assert tied["blank"] == 10
    dtmpm(f"suggest {subject} --disputed --out ties.csv")
    assert set(fill("ties.csv", TRUTH)["id"]) == set(differ)
    settled = dtmpm.json(f"certify {subject} ties.csv --annotator ann {out}")
    assert settled["blank"] == 0
    assert settled["accepted"] > tied["accepted"]
    assert [warning[:29] for warning in settled["warnings"]] == ["Two auditors disagree on 10.0"]


def test_each_person_at_a_page_votes_and_undoes_their_own(people):
    space = Workspace("p")
    ann, bob = Desk(space, "ann"), Desk(space)
    bob.sign("two", "bob")
    ann.answer("one", "k1", 0, "c-0", "stays", seen=0, is_new=True)
    bob.answer("two", "k2", 0, "c-0", "leaves", seen=0, is_new=True)
    assert labels_of(space.log) == {0: None}
    ann.undo("one", "k3")
    assert labels_of(space.log) == {0: "leaves"}
    assert ann.undo("one", "k4") is None


def test_a_vote_takes_the_same_work_however_many_there_are(tmp_path):
    def steps(n_answers):
        folder = tmp_path / str(n_answers)
        Project(folder, data=TABLE, id="key", annotator="ann").label(TRUTH[:n_answers])
        Project(folder, annotator="bob").label(WRONG[:n_answers])
        space, counted = Workspace(str(folder)), []
        space.db._connection.set_progress_handler(lambda: counted.append(1), 1)
        Desk(space, "cy").answer("tab", "key", 5, "c-5", "stays", seen=0, is_new=False)
        assert space.log.n_disputed() == n_answers - 1
        return len(counted)

    assert steps(590) == steps(30)
