"""What a long-lived workspace keeps of its audit and certificate is what a new one reads."""

import numpy as np
import pytest

from dtmpm import Project
from dtmpm.core.hashing import row_uniforms
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.opening import first_at_random
from tests.projects import customers

pytestmark = pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")


def standing(space):
    audit, certificate = signoff.open_audit(space), signoff.current_certificate(space)
    return audit and (list(audit.rows.items()), audit.answers), certificate and certificate.evidence


def test_the_kept_audit_and_certificate_follow_every_change(tmp_path, monkeypatch):
    table, truth = customers()
    project = Project(tmp_path / "p", table, id="key")
    kept = Workspace(str(tmp_path / "p"))

    def check():
        found = standing(kept)
        assert found == standing(Workspace(kept.folder))
        return found

    project.label(truth[:30])
    check()
    rows = project.audit(40, max_error=0.25).index
    check()
    project.label(truth[rows[:20]])
    assert len(check()[0][1]) == 20

    asked, current = [], kept.log.current
    monkeypatch.setattr(kept.log, "current", lambda rows: asked.extend(rows := list(rows)) or current(rows))
    project.label(truth[rows[20:21]])
    check()
    assert len(asked) == 1

    project.label(truth[rows[21:]])
    project.certify()
    assert check()[1]
    project.label(truth[truth.index.difference([*rows, *truth.index[:30]])[:1]])
    assert check()[1]
    project.label({rows[0]: "stays" if truth[rows[0]] == "leaves" else "leaves"})
    assert not check()[1]
    project.label(truth[rows[:1]])
    assert check()[1]
    project.undo()
    assert not check()[1]
    for id_ in project.audit(30, max_error=0.25).index[:3]:
        check()
        project.label(truth[[id_]])
    check()


def test_the_opening_rows_are_the_first_in_the_random_order_of_all():
    expected = np.argsort(row_uniforms(np.arange(300_000), 3))[:40]
    assert first_at_random(300_000, 40, 3).tolist() == expected.tolist()
