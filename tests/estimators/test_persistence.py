from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from dtmpm import MPM, TMPM, AutoLabeler, InputError, LargeMargin, load_model, save_model
from dtmpm.cli.main import main

FIXTURES = Path(__file__).parents[1] / "fixtures"

TRUTH = np.arange(200) % 2
X = np.random.default_rng(0).normal(size=(200, 3)) + 4 * TRUTH[:, None]
Y = np.where(np.arange(200) < 20, TRUTH, -1)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(colour=np.resize(["red", "green", "blue"], 200))


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (MPM(rho=0.1), X),
        (TMPM(kernel="rbf", n_components=30, manifold=0.01), X),
        (LargeMargin(loss="hinge"), FRAME[["a", "b"]]),
        (AutoLabeler(), FRAME),
    ],
)
def test_a_loaded_estimator_is_the_saved_one(estimator, data, tmp_path):
    estimator.fit(data, np.array(["ham", "spam", None], object)[Y])
    save_model(estimator, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (type(loaded), loaded.get_params()) == (type(estimator), estimator.get_params())
    assert vars(loaded).keys() == vars(estimator).keys() - {"transduction_"}
    assert loaded.history_ == estimator.history_
    np.testing.assert_array_equal(loaded.predict(data), estimator.predict(data), strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(data), estimator.predict_proba(data))


@pytest.mark.parametrize("columns", [["a", "b", "c"], ["a", "colour"]])
def test_a_run_loads_as_an_estimator(columns, tmp_path):
    table, run, labels = (str(tmp_path / name) for name in ("t.csv", "run", "labels.csv"))
    FRAME[columns].assign(y=np.array(["0", "1", ""])[Y]).to_csv(table, index=False)
    assert main(["fit", table, "--label=y", "--method=tmpm", "--reg=2", "--out", run]) == 0
    assert main(["export", run, "--out", labels]) == 0
    loaded, exported = load_model(run), pd.read_csv(labels)
    assert (type(loaded), loaded.reg, loaded.classes_.tolist()) == (TMPM, 2, [0, 1])
    np.testing.assert_allclose(loaded.decision_function(FRAME[columns[::-1]]), exported["score"], atol=1e-5)
    if "colour" not in columns:
        np.testing.assert_allclose(loaded.decision_function(X), exported["score"], atol=1e-5)
        np.testing.assert_allclose(X @ loaded.coef_[0] + loaded.intercept_, exported["score"], atol=1e-5)


@pytest.mark.parametrize(
    ("classes", "options"), [(["a", "b"], ["--positive=a", "--ratio=0.4"]), (["a", "B", "c"], [])]
)
def test_a_loaded_run_has_its_classes_sorted(classes, options, tmp_path):
    table, run, numbers = str(tmp_path / "t.csv"), str(tmp_path / "run"), np.arange(200) % len(classes)
    rows, truth = X - 4 * TRUTH[:, None] + 9 * np.eye(3)[numbers], np.array(classes)[numbers]
    pd.DataFrame(rows, columns=list("abc")).assign(y=np.where(Y < 0, "", truth)).to_csv(table, index=False)
    assert main(["fit", table, "--label=y", "--method=tmpm", "--reg=1", *options, "--out", run]) == 0
    save_model(load_model(run), tmp_path / "model")
    for model in map(load_model, [run, tmp_path / "model"]):
        scores, labels = model.decision_function(rows), model.predict(rows)
        assert model.classes_.tolist() == sorted(classes)
        assert model.score(rows, truth) == np.mean(labels == truth) > 0.85
        assert (model.classes_[model.predict_proba(rows).argmax(axis=1)] == labels).all()
        assert (
            model.classes_[scores.argmax(axis=1) if scores.ndim > 1 else 1 * (scores > 0)] == labels
        ).all()
        np.testing.assert_allclose((rows @ model.coef_.T + model.intercept_).squeeze(), scores, atol=1e-4)
        assert model.class_ratio == (0.6 if options else "auto")


def test_a_model_file_of_version_1_predicts_as_it_did():
    model = load_model(FIXTURES / "model-v1.zip")
    assert (type(model), model.kernel) == (TMPM, "rbf")
    assert model.predict([[0.5, 0.0], [8.5, 1.0]]).tolist() == ["low", "high"]
    np.testing.assert_allclose(
        model.decision_function([[0.5, 0.0], [8.5, 1.0]]), [0.53601, -0.53601], rtol=1e-4
    )


def test_only_a_model_file_is_replaced(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        save_model(MPM().fit(X, Y), path)
    with pytest.raises(InputError, match="not a dtmpm-model"):
        load_model(path)
    assert path.read_text() == "mine"
    for reg in (1.0, 2.0):
        save_model(MPM(reg=reg).fit(X, Y), tmp_path / "model")
    assert load_model(tmp_path / "model").reg == 2


def test_an_unfitted_estimator_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        save_model(MPM(), tmp_path / "model")
