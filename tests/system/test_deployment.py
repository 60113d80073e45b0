"""The files under cluster/ that need Kubernetes or Slurm to run are checked as far as they can be."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from dtmpm.cli.main import build_parser
from tests.programs import require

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


def test_the_nightly_job_gives_valid_commands():
    script = PODS[2]["spec"]["containers"][0]["args"][-1]
    commands = [shlex.split(line)[1:] for line in script.splitlines() if line.startswith("dtmpm")]
    assert [build_parser().parse_args(command).scheduler for command in commands] == ["$SCHEDULER"] * 2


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
