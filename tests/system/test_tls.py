"""A cluster started by the scripts in cluster/, exactly as a user starts it."""

import json
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.system.jobs import METHOD, assert_plain_failure, assert_same_labels, labels_of
from tests.system.processes import PATIENCE, isolated_environment, wait_until

SCRIPTS = Path(__file__).parents[2] / "cluster"
IMPATIENT = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}


@pytest.fixture(scope="module")
def secured(certificates, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    file = folder / "scheduler.json"
    env = isolated_environment(folder) | {"DASK_CONFIG": str(certificates / "dask.yaml"), "LISTEN": ""}
    with ExitStack() as stack:
        servers = []
        for arguments in (["scheduler", "--port", "0"], ["worker", "--nworkers", "1"]):
            servers.append(
                psutil.Popen([SCRIPTS / "start.sh", *arguments, "--scheduler-file", file], env=env)
            )
            stack.callback(servers[-1].wait, PATIENCE)
            stack.callback(servers[-1].terminate)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler")
        yield json.loads(file.read_text())["address"], servers


def test_a_client_with_the_certificate_is_served_on_loopback(
    secured, certificates, reference, processes, tmp_path
):
    address, servers = secured
    env = {"DASK_CONFIG": str(certificates / "dask.yaml")}
    processes.dtmpm(
        "fit", reference.store, "--out", tmp_path / "run", *METHOD, "--scheduler", address, env=env
    )
    assert address.startswith("tls://")
    assert_same_labels(labels_of(tmp_path / "run", tmp_path), reference.labels)
    family = [member for server in servers for member in (server, *server.children(recursive=True))]
    sockets = [each for member in family for each in member.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.parametrize("client", ["unconfigured", "unencrypted", "another authority"])
def test_any_other_client_is_refused(client, secured, certificates, reference, processes, tmp_path):
    address, env = secured[0], dict(IMPATIENT)
    if client == "unencrypted":
        address = address.replace("tls://", "tcp://")
    if client == "another authority":
        # The client trusts the scheduler, so it is the scheduler that refuses.
        env["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"] = str(certificates / "ca.pem")
        subprocess.run([SCRIPTS / "make-certificates.sh", tmp_path / "other"], check=True)
        env["DASK_CONFIG"] = str(tmp_path / "other/dask.yaml")
    arguments = (reference.store, "--out", tmp_path / "run", *METHOD, "--scheduler", address)
    job = processes.start("dtmpm", "fit", *arguments, env=env)
    assert_plain_failure(job, address, "certificate")
    assert ("ssl_context" in job.errors) == (client == "unconfigured")  # The others reached the scheduler.


def test_the_scheduler_answers_only_once_a_certificate_is_shown(secured, certificates):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    context.check_hostname = False
    place = ("127.0.0.1", int(secured[0].rpartition(":")[2]))

    def greeting():
        with context.wrap_socket(socket.create_connection(place, PATIENCE)) as connection:
            try:
                return connection.recv(1)
            except (ssl.SSLError, ConnectionResetError):
                return b""

    assert not greeting()
    context.load_cert_chain(certificates / "client.pem", certificates / "client.key")
    assert greeting()


def test_keys_are_private_and_never_replaced(certificates):
    keys = {path.name: path.read_bytes() for path in certificates.glob("*.key")}
    assert set(keys) == {"scheduler.key", "worker.key", "client.key"}
    assert all(path.stat().st_mode & 0o077 == 0 for path in certificates.iterdir())
    assert subprocess.run([SCRIPTS / "make-certificates.sh", certificates]).returncode == 1
    assert keys == {path.name: path.read_bytes() for path in certificates.glob("*.key")}


def test_nothing_starts_without_certificates():
    refusal = subprocess.run([SCRIPTS / "start.sh", "scheduler"], env={}, capture_output=True, text=True)
    assert (refusal.returncode, "make-certificates.sh" in refusal.stderr) == (2, True)
