"""The page's plan and its desk together, without a browser."""

from contextlib import suppress
from itertools import count, takewhile

import numpy as np
import pytest

from dtmpm import Project
from dtmpm.errors import InputError
from dtmpm.labeling.project.batch import PlannedRows, keep_batch, kept_batch
from dtmpm.labeling.project.desk import Desk
from dtmpm.labeling.project.folder import Workspace
from dtmpm.trust.risk import Terms
from dtmpm.web.tasks import Tasks
from tests.projects import customers, overlapping_customers

CLASSES = ["stays", "leaves"]


class Person:
    """Someone at one tab, who presses Enter at each pause."""

    def __init__(self, folder, truth):
        self.space, self.truth, self.asked = Workspace(str(folder)), truth, []
        self.tasks, self.desk, self.keys = Tasks(self.space), Desk(self.space), count()

    def turn(self):
        """Return the next row, or None at the end. The page never waits with nothing to offer."""
        while (turn := self.desk.next("tab", "label")) is None:
            self.tasks.advise()
            if self.desk.next("tab", "label") is None:
                step = kept_batch(self.space).step
                if not step["due"]:
                    assert step["step"] == "done"
                    return None
                self.tasks.audit(None)
        return turn

    def answer(self, turn, skips=False):
        (id_,) = self.space.rows.ids([turn.row])
        label = None if skips else self.truth[id_]
        self.desk.answer("tab", str(next(self.keys)), turn.row, id_, label, seen=0, is_new=False)
        self.asked.append(turn)


def audited(folder):
    """Return a project with an audit whose first half will show all that it has to, and the drawn ids."""
    table, truth = customers(400)
    project = Project(folder, data=table, id="key", classes=CLASSES)
    project.label(truth[:40].to_dict())
    return project, truth, project.audit(60, max_error=0.25, seed=0).index


def test_an_audit_stops_early_but_never_above_a_row_that_was_answered_out_of_turn(tmp_path):
    for folder, early, n_audited in (("in order", [], 30), ("out of turn", [-5], 60)):
        project, truth, drawn = audited(tmp_path / folder)
        project.label(truth[drawn[early]].to_dict())
        person = Person(tmp_path / folder, truth)
        while turn := person.turn():
            person.answer(turn)
        certificate = project.certify()
        assert (certificate.audited, certificate.blank, certificate.review) == (n_audited, 0, 0)


def test_a_row_that_was_on_the_screen_before_the_draw_waits_for_its_place(tmp_path):
    table, truth = customers(200)
    project = Project(tmp_path / "p", data=table, id="key", classes=CLASSES)
    project.label(truth[:30].to_dict())
    person = Person(tmp_path / "p", truth)
    held = person.turn()
    project.audit(170, seed=0)
    person.tasks.advise()
    drawn = person.space.ledger.audits()[0].rows
    assert held.row in drawn[1:]
    assert person.turn() == (drawn[0], "audit")


def test_a_planned_row_that_is_in_the_open_audit_is_offered_as_part_of_it(tmp_path):
    _, truth, _ = audited(tmp_path / "p")
    person = Person(tmp_path / "p", truth)
    row, head = person.space.ledger.audits()[0].rows[-1], person.space.log.head
    keep_batch(person.space, PlannedRows([(row, "suggested")], [], {"step": "review"}, "", head, 40))
    assert person.desk.next("tab", "label") == (row, "audit")


@pytest.mark.parametrize("seed", range(6))
def test_the_table_is_finished_whatever_is_done_on_the_way(tmp_path, seed):
    random = np.random.default_rng(seed)
    table, truth = (customers, overlapping_customers)[seed % 2](300, seed)
    Project(tmp_path / "p", data=table, id="key", classes=CLASSES)
    person = Person(tmp_path / "p", truth)
    tasks = person.tasks

    def set_goal():
        tasks.terms(
            Terms(random.choice([0.1, 0.25]).item(), scope=random.choice(["table", "accepted"]).item())
        )

    deeds = [tasks.advise, set_goal, tasks.more, tasks.fit, tasks.set_aside, tasks.certify]
    deeds += [lambda: tasks.audit(int(random.integers(20, 80))), lambda: tasks.export("labels.csv", [])]
    set_goal()
    while turn := person.turn():
        person.answer(turn, skips=random.random() < 0.02)
        assert len(person.asked) < 2 * len(table)
        if random.random() < 0.05:
            with suppress(InputError):
                deeds[random.integers(len(deeds))]()
    tasks.export("labels.csv", [])


def test_the_page_trains_on_the_batches_of_finish_and_draws_nothing(tmp_path):
    (table, truth), batches = overlapping_customers(500), []

    def ask(rows):
        batches.append((rows.attrs["step"], set(rows.index)))
        return truth[rows.index]

    Project(tmp_path / "q", data=table, id="key", classes=CLASSES).finish(ask)
    Project(tmp_path / "p", data=table, id="key", classes=CLASSES)
    space = Workspace(str(tmp_path / "p"))
    tasks, desk = Tasks(space), Desk(space)
    for _, ids in takewhile(lambda batch: batch[0] == "train", batches):
        tasks.advise()
        for _ in range(len(ids)):
            (id_,) = space.rows.ids([row := desk.next("tab", "label").row])
            assert id_ in ids
            desk.answer("tab", id_, row, id_, truth[id_], seen=0, is_new=False)
    tasks.advise()
    assert kept_batch(space).step["due"]
    assert desk.next("tab", "label") is None
    assert not space.ledger.audits()
