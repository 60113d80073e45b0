"""The files under cluster/ that need Kubernetes or Slurm to run are checked as far as they can be."""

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

from tests.programs import require
from tests.system import faults
from tests.system.jobs import assert_plain_failure
from tests.system.processes import wait_until

ROOT = Path(__file__).parents[2]
RESOURCES = {
    f"{resource['kind']}/{resource['metadata']['name']}": resource
    for path in sorted(ROOT.glob("cluster/kubernetes/*.yaml"))
    for resource in yaml.safe_load_all(path.read_text())
}
PODS = [
    RESOURCES["Deployment/dtmpm-scheduler"]["spec"]["template"],
    RESOURCES["Deployment/dtmpm-workers"]["spec"]["template"],
    RESOURCES["CronJob/dtmpm-nightly"]["spec"]["jobTemplate"]["spec"]["template"],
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
    (container,), (volume,) = pod["spec"]["containers"], pod["spec"]["volumes"]
    config = RESOURCES["ConfigMap/dtmpm-dask"]["data"]
    names = [*config, *(item["path"] for item in volume["projected"]["sources"][1]["secret"]["items"])]
    mounted = {f"{container['volumeMounts'][0]['mountPath']}/{name}" for name in names}
    assert mounted == set(re.findall(r"/etc/[\w/.]+", f"{config['dask.yaml']} {container['env']}"))


def test_the_nightly_job_has_a_deadline_before_the_next_night():
    assert (
        0 < RESOURCES["CronJob/dtmpm-nightly"]["spec"]["jobTemplate"]["spec"]["activeDeadlineSeconds"] < 86400
    )


def test_the_nightly_job_stops_on_sigterm_and_its_retry_finishes(
    empty_cluster, reference, processes, tmp_path
):
    shutil.copytree(reference.store, tmp_path / "store")
    values = {"ROOT": tmp_path, "JOB": "night-1", "SCHEDULER": empty_cluster.file}
    fit, export = (
        [re.sub(r"\$\((\w+)\)", lambda name: str(values[name[1]]), word) for word in container["args"]]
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
