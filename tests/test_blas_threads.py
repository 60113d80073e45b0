"""No face's result depends on how many threads BLAS has been given."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dtmpm import MPM, TMPM, AutoLabeler, LargeMargin, Project
from dtmpm.core.blas import one_blas_thread
from dtmpm.engine.source import Source
from dtmpm.learners.methods import METHODS, make_settings
from tests.generated import two_gaussians

pytestmark = pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")

X, _, Y = two_gaussians(1_501, 131, per_class=10)
FRAME = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(["a", "b", None])[Y])


def assert_same_on_any_threads(compute):
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(compute(str(threads)))
            assert blas_threads() == threads
    np.testing.assert_array_equal(*results)


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


@pytest.mark.parametrize("estimator", [AutoLabeler(), TMPM(), LargeMargin(), MPM(kernel="rbf")], ids=repr)
def test_an_estimator(estimator):
    assert_same_on_any_threads(lambda _: estimator.fit(X, Y).decision_function(X))


@pytest.mark.parametrize("method", [name for name in METHODS if name != "hints"])
def test_a_learner(method):
    def weights(_):
        return METHODS[method].learner(Source.of_arrays(X, Y), make_settings(method, {})).model.weights

    assert_same_on_any_threads(weights)


def test_a_command(dtmpm):
    FRAME.to_parquet("rows.parquet")

    def scores(run):
        dtmpm("fit rows.parquet --label kind --out", run)
        return dtmpm.export(run)["score"]

    assert_same_on_any_threads(scores)


def test_a_project(tmp_path):
    assert_same_on_any_threads(lambda name: Project(tmp_path / name, FRAME, label="kind").export()["score"])


def test_the_limit_holds_until_the_last_thread_leaves():
    first, before = one_blas_thread(), blas_threads()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.__enter__).result()
        with one_blas_thread():
            other.submit(first.__exit__, None, None, None).result()
            assert blas_threads() == 1
        assert blas_threads() == before


def test_the_program_starts_no_spare_threads(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    code = (
        "from dtmpm.cli.main import main; main(); import scipy.linalg, threadpoolctl;"
        "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    printed = subprocess.run([sys.executable, "-c", code, "--version"], capture_output=True, text=True)
    assert printed.stdout.split()[-1] == "{1}"
