import os
from contextlib import nullcontext
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import settings
from threadpoolctl import ThreadpoolController

from dtmpm.core.blas import one_blas_thread
from tests.plugins import NoSkips, Passed
from tests.shell import Shell

SLOW_FOLDERS = {"pipelines", "system"}
INNER_FOLDERS = {"core", "features", "learners"}
SLOW_FIXTURES = {"browser", "cluster", "data_dir"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_vector_cache(tmp_path_factory):
    os.environ["DTMPM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _references_on_one_thread():
    """scikit-learn's OpenMP threads spin for minutes on a busy machine."""
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        library.set_num_threads(1)


@pytest.fixture(autouse=True)
def _parts_as_a_learner_runs_them(request):
    """These tests call what lies beneath the learners, where spare BLAS threads would only spin."""
    with one_blas_thread() if request.path.parent.name in INNER_FOLDERS else nullcontext():
        yield


@pytest.fixture(autouse=True)
def _audits_that_can_be_repeated(monkeypatch):
    """An audit without a seed is a new one each time. In a test it is the same new one in every run."""
    monkeypatch.setattr("dtmpm.labeling.audit.secrets", SimpleNamespace(randbits=Random(0).getrandbits))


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


@pytest.hookimpl(tryfirst=True)  # Before -m looks at the marks.
def pytest_collection_modifyitems(config, items):
    # scikit-learn skips this check unless SciPy runs in an experimental mode that we do not support.
    items[:] = [item for item in items if "check_array_api_input" not in item.name]
    for item in items:
        if item.path.parent.name in SLOW_FOLDERS or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption(
        "--passed", type=Path, metavar="FILE", help="leave out the tests in FILE, and add those that pass"
    )


def pytest_configure(config):
    if config.option.no_skips:
        config.pluginmanager.register(NoSkips())
    if config.option.passed:
        config.pluginmanager.register(Passed(config.option.passed, not hasattr(config, "workerinput")))
