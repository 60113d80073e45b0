import subprocess
from pathlib import Path

import pytest

from tests.programs import require
from tests.system.jobs import Reference
from tests.system.processes import Cluster, Processes


@pytest.fixture
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("logs")) as processes:
        yield processes


@pytest.fixture
def empty_cluster(processes):
    return Cluster(processes)


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """An undisturbed job in this process. Tests only read it."""
    return Reference.build(tmp_path_factory.mktemp("reference"))


@pytest.fixture(scope="session")
def large_reference(tmp_path_factory):
    """The same with more rows than a sample holds, so that TMPM works in passes and keeps checkpoints."""
    return Reference.build(tmp_path_factory.mktemp("large"), n_rows=40_000)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    require("openssl")
    folder = tmp_path_factory.mktemp("tls") / "a team's keys"
    subprocess.run([Path(__file__).parents[2] / "cluster/make-certificates.sh", folder], check=True)
    return folder
