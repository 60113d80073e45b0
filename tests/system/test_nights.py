"""Nights of `dtmpm update` on a cluster that loses a worker."""

import json
import shutil
import signal
from functools import partial

import pytest

from tests.feed import DAILY_ROWS, classes_of, fill, finished_project, rows_of_day
from tests.system import faults
from tests.system.jobs import assert_same_labels, dtmpm, labels_of


@pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
def test_three_nights_with_a_killed_worker_are_the_same_as_without_a_cluster(
    empty_cluster, processes, tmp_path, capsys
):
    calm, disturbed, order = tmp_path / "calm", tmp_path / "disturbed", processes.folder / "order"
    project = finished_project(calm / "project")
    for number in (11, 12, 13):  # The first nights accept nothing.
        project.update(rows_of_day(number))
        project.label(classes_of(project.pending()))
    shutil.copytree(calm, disturbed)
    doomed = partial(faults.die_on_order, disturbed / "project/runs", order)
    workers = [empty_cluster.add_worker(prepare=doomed) for _ in range(2)]

    def command(folder):
        sheet = folder / "sheet.csv"
        return "update", folder / "project", tmp_path / "day.csv", "--labels", sheet, "--out", sheet, "--json"

    statuses = []
    for number in (1, 2, 3):
        rows_of_day(number, n_fraud=12 * (number > 1)).to_csv(tmp_path / "day.csv", index=False)
        if number == 2:
            order.touch()
        job = processes.dtmpm(*command(disturbed), *empty_cluster.option)
        assert sum(worker.running for worker in workers) == (2 if number == 1 else 1)
        capsys.readouterr()
        assert dtmpm(*command(calm)) == 0
        statuses.append(json.loads(job.output))
        assert statuses[-1] == json.loads(capsys.readouterr().out)
        assert (disturbed / "sheet.csv").read_text() == (calm / "sheet.csv").read_text()
        for folder in (calm, disturbed):
            fill(folder / "sheet.csv")
    assert [worker.status for worker in workers if not worker.running] == [-signal.SIGKILL]
    assert [each["name"] for each in statuses[-1]["new_classes"]] == ["fraud"]
    assert statuses[-1]["accepted"] > statuses[0]["accepted"] + DAILY_ROWS
    assert_same_labels(labels_of(disturbed / "project", tmp_path), labels_of(calm / "project", tmp_path))
