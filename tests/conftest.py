import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.shell import Shell

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def dtmpm(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets."""
    if "DTMPM_DATA" not in os.environ:
        pytest.skip("set DTMPM_DATA to the folder of public data sets")
    return Path(os.environ["DTMPM_DATA"])


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, shared by all tests. Tests that kill workers start their own."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as c:
        yield c


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as client:
        yield client


def pytest_collection_modifyitems(items):
    # scikit-learn skips this check unless SciPy runs in an experimental mode that we do not support.
    items[:] = [item for item in items if "check_array_api_input" not in item.name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and "DTMPM_NO_SKIPS" in os.environ:
        report.outcome, report.longrepr = "failed", f"A test may not skip here: {report.longrepr}"
    return report
