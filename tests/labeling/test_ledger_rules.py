"""Drive a project through random steps, and hold it to the six rules of the ledger after each."""

import tempfile
import warnings
from contextlib import suppress

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from dtmpm import InputError, Project
from dtmpm.labeling.project.folder import Workspace
from tests.projects import overlapping_customers

TABLE, TRUTH = overlapping_customers(700)
OTHER = {"stays": "leaves", "leaves": "stays"}


class Ledger(RuleBasedStateMachine):
    """`history` holds, after each action, the answers by id and what each true class is called."""

    def __init__(self):
        super().__init__()
        warnings.simplefilter("ignore")
        self.folder, self.n_rows = tempfile.TemporaryDirectory(), 600
        self.project = Project(self.folder.name, data=TABLE[:600], id="key")
        self.project.label(TRUTH[:30])
        self.history = [(TRUTH[:30].to_dict(), {name: name for name in OTHER})]
        self.accepted, self.audited, self.codes = {}, set(), []

    def teardown(self):
        self.folder.cleanup()

    def say(self, said):
        answers, names = self.history[-1]
        if self.project.label({id_: names[label] for id_, label in said.items()}):
            self.history.append((answers | said, names))

    @rule(row=st.integers(30, 599), is_true=st.booleans())
    def label(self, row, is_true):
        if (id_ := TRUTH.index[row]) not in self.audited:
            self.say({id_: TRUTH[id_] if is_true else OTHER[TRUTH[id_]]})

    @precondition(lambda self: len(self.history) > 1)
    @rule()
    def undo(self):
        assert self.project.undo()
        self.history.pop()

    @rule(name=st.sampled_from(list(OTHER)))
    def rename(self, name):
        answers, names = self.history[-1]
        self.project.rename_class(names[name], new := f"{names[name]}+")
        self.history.append((answers, names | {name: new}))

    @rule(seed=st.integers(0, 3), grows=st.booleans())
    def refresh(self, seed, grows):
        self.n_rows = min(self.n_rows + 50 * grows, len(TABLE))
        Project(self.folder.name, data=TABLE[: self.n_rows].sample(frac=1, random_state=seed), refresh=True)

    @rule()
    def fit(self):
        self.project.fit()

    @rule(seed=st.integers(0, 1))
    def audit(self, seed):
        rows = self.project.audit(120, max_error=0.15, seed=seed).index
        self.audited |= set(rows)
        self.say(TRUTH[rows].to_dict())
        with suppress(InputError):
            assert self.project.certify().audits[: len(self.codes) - 1] == self.codes[:-1]

    @invariant()
    def the_rules_hold(self):
        (answers, names), labels = self.history[-1], self.project.export(extras="source")
        spelt = {id_: names[label] for id_, label in answers.items()}
        assert labels["label"][labels["source"] == "given"].to_dict() == spelt, "A person's answer wins."
        assert self.project.labels["label"].to_dict() == spelt, "Nothing derived becomes a label."
        assert self.project.export(extras="source").equals(labels), "Reading changes nothing."
        codes = [audit.code for audit in Workspace(self.folder.name).ledger.audits()]
        assert codes[: len(self.codes)] == self.codes, "Evidence is never erased."
        assert set(labels["label"]) <= set(names.values()), "A class is not its spelling."
        classes = labels["label"].map({spelling: name for name, spelling in names.items()})
        accepted = classes[labels["status"] == "accepted"].to_dict() if "status" in labels else {}
        kept = {id_: label for id_, label in self.accepted.items() if id_ not in {*answers, *self.audited}}
        assert kept.items() <= accepted.items(), "A certificate outlives refits, renames and new rows."
        self.accepted, self.codes = accepted, codes


TestLedger = pytest.mark.slow(Ledger.TestCase)
# Shrinking a failure would take minutes.
TestLedger.settings = settings(max_examples=10, stateful_step_count=12, phases=[Phase.generate])
