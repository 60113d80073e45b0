"""The files under cluster/ that need Kubernetes or Slurm to run are checked as far as they can be."""

import os
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import kubernetes_validate
import pandas as pd
import pytest
import yaml

from tests.feed import fill, finished_project, rows_of_day
from tests.programs import require
from tests.system import faults
from tests.system.jobs import assert_plain_failure
from tests.system.processes import wait_until

ROOT = Path(__file__).parents[2]
RESOURCES = {
    f"{resource['kind']}/{resource['metadata']['name']}": resource
    for path in [*sorted(ROOT.glob("cluster/kubernetes/*.yaml")), ROOT / "cluster/kubernetes/update/job.yaml"]
    for resource in yaml.safe_load_all(path.read_text())
}
PODS = [
    RESOURCES["Deployment/dtmpm-scheduler"]["spec"]["template"],
    RESOURCES["Deployment/dtmpm-workers"]["spec"]["template"],
    RESOURCES["CronJob/dtmpm-nightly"]["spec"]["jobTemplate"]["spec"]["template"],
    RESOURCES["CronJob/dtmpm-update"]["spec"]["jobTemplate"]["spec"]["template"],
]


def validate(resource):
    kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


@pytest.mark.parametrize("name", RESOURCES)
def test_manifests_match_the_kubernetes_schema(name):
    validate(RESOURCES[name])


def test_the_schema_check_notices_a_misspelt_key():
    with pytest.raises(kubernetes_validate.ValidationError):
        validate({**RESOURCES["Service/dtmpm-scheduler"], "spec": {"selecter": {}}})


@pytest.mark.parametrize("pod", PODS)
def test_each_pod_mounts_the_files_that_its_configuration_names(pod):
    (container,), (volume, *_) = pod["spec"]["containers"], pod["spec"]["volumes"]
    config = RESOURCES["ConfigMap/dtmpm-dask"]["data"]
    names = [*config, *(item["path"] for item in volume["projected"]["sources"][1]["secret"]["items"])]
    mounted = {f"{container['volumeMounts'][0]['mountPath']}/{name}" for name in names}
    assert mounted == set(re.findall(r"/etc/[\w/.]+", f"{config['dask.yaml']} {container['env']}"))


def command_of(container, **values):
    return [re.sub(r"\$\((\w+)\)", lambda name: str(values[name[1]]), word) for word in container["args"]]


@pytest.mark.parametrize("name", ["CronJob/dtmpm-nightly", "CronJob/dtmpm-update"])
def test_a_night_neither_overlaps_the_next_nor_keeps_it_from_starting(name):
    assert RESOURCES[name]["spec"]["concurrencyPolicy"] == "Forbid"
    assert 0 < RESOURCES[name]["spec"]["jobTemplate"]["spec"]["activeDeadlineSeconds"] < 86400


def test_the_nightly_job_stops_on_sigterm_and_its_retry_finishes(
    empty_cluster, reference, processes, tmp_path
):
    shutil.copytree(reference.store, tmp_path / "store")
    values = {"ROOT": tmp_path, "JOB": "night-1", "SCHEDULER": empty_cluster.file}
    fit, export = (
        command_of(container, **values)
        for container in PODS[2]["spec"]["initContainers"] + PODS[2]["spec"]["containers"]
    )
    note = processes.folder / "held"
    empty_cluster.add_worker(prepare=partial(faults.stall, tmp_path, note))
    first_try = processes.start(*fit)
    wait_until(lambda: note.exists() or not first_try.running, "the first task")
    first_try.send(signal.SIGTERM)
    assert_plain_failure(first_try, "Stopped")
    note.unlink()
    for command in (fit, export, fit, export):  # A try may be cut short after either command has ended.
        job = processes.start(*command)
        assert job.status == 0, job.errors
    assert len(pd.read_parquet(tmp_path / "labels/night-1.parquet")) == len(reference.labels)


def test_the_workers_see_the_project_where_the_update_job_does():
    patch = yaml.safe_load((ROOT / "cluster/kubernetes/update/workers-patch.yaml").read_text())
    added, job = patch["spec"]["template"]["spec"], PODS[3]["spec"]
    (worker,), (driver,) = added["containers"], job["containers"]
    assert worker["name"] == PODS[1]["spec"]["containers"][0]["name"]
    assert (added["volumes"], worker["volumeMounts"]) == (job["volumes"][1:], driver["volumeMounts"][1:])
    assert {"name": "ROOT", "value": worker["volumeMounts"][0]["mountPath"]} in driver["env"]
    claim = RESOURCES[f"PersistentVolumeClaim/{added['volumes'][0]['persistentVolumeClaim']['claimName']}"]
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    workers = RESOURCES["Deployment/dtmpm-workers"]
    validate(workers | {"spec": workers["spec"] | patch["spec"]})


def test_the_update_units_are_valid():
    units = sorted(ROOT.glob("cluster/dtmpm-update.*"))
    verify = [require("systemd-analyze"), "verify", "--recursive-errors=no", *units]
    assert subprocess.run(verify, check=True, capture_output=True).stderr == b""


def systemd_update(_folder, _cluster):
    """Return the command, and the exit statuses after which it is not tried again."""
    unit = dict(
        re.findall(r"^(\w+)=(.*)$", (ROOT / "cluster/dtmpm-update.service").read_text(), re.MULTILINE)
    )
    return unit["ExecStart"].split()[1:], list(map(int, unit["RestartPreventExitStatus"].split()))


def kubernetes_update(folder, cluster):
    cluster.add_worker()
    rules = RESOURCES["CronJob/dtmpm-update"]["spec"]["jobTemplate"]["spec"]["podFailurePolicy"]["rules"]
    (final,) = (rule["onExitCodes"]["values"] for rule in rules if rule["action"] == "FailJob")
    return command_of(PODS[3]["spec"]["containers"][0], ROOT=folder, SCHEDULER=cluster.file), final


@pytest.mark.parametrize("deployed", [systemd_update, kubernetes_update])
def test_bad_input_and_a_fallen_guarantee_are_not_tried_again(deployed, empty_cluster, processes, tmp_path):
    finished_project(tmp_path / "project")
    command, final = deployed(tmp_path, empty_cluster)
    night = partial(processes.start, *command, prepare=partial(os.chdir, tmp_path))
    without_rows = night().status
    rows_of_day(1).to_csv(tmp_path / "rows.csv", index=False)
    assert night().status == 0
    fill(tmp_path / "sheet.csv", contrary=True)
    assert [without_rows, night().status] == final


def test_the_container_copies_files_that_exist():
    copies = re.findall(r"^COPY (.+) \S+$", (ROOT / "cluster/Containerfile").read_text(), re.MULTILINE)
    assert {(ROOT / name).exists() for names in copies for name in names.split()} == {True}


def test_shell_scripts_pass_shellcheck():
    subprocess.run(
        [require("shellcheck"), *ROOT.glob("cluster/**/*.sh"), *ROOT.glob(".ci/*")], check=True, cwd=ROOT
    )


def test_the_slurm_script_asks_for_one_encrypted_worker_a_core(certificates):
    command = [
        sys.executable,
        ROOT / "cluster/slurm.py",
        "--dry-run",
        "--cores",
        "4",
        "--memory",
        "8GiB",
        "fit",
    ]
    script = subprocess.check_output(command, env={"DASK_CONFIG": certificates / "dask.yaml"}, text=True)
    for expected in ("--cpus-per-task=4", "--mem=8G", "tls://127.0.0.1:", "--nthreads 1", "--nworkers 4"):
        assert expected in script
    assert f"--tls-key {certificates / 'worker.key'}" in script
