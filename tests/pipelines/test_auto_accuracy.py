import numpy as np
import pandas as pd
import pytest
from sklearn.semi_supervised import LabelSpreading

from pipelines.benchmarks import auto_accuracy, auto_sets


def test_the_pipeline_measures_every_protocol(data_dir, tmp_path, capsys):
    auto_accuracy.main([str(data_dir), "--out", str(tmp_path), "--sets", "breast", "--splits", "1"])
    results = pd.read_csv(next(tmp_path.iterdir()))
    assert results["labels"].tolist() == list(auto_accuracy.PROTOCOLS["breast"])
    assert results["auto"].max() < 0.1
    assert f"| auto | {100 * results['auto'][0]:.1f} |" in capsys.readouterr().out


def test_the_shared_graph_gives_label_spreadings_own_answer():
    X, truth = auto_sets.misleading_gap(1.4, 300, 4)
    given, peers = auto_accuracy.choose_labels(X, truth, "20", 0), auto_accuracy.Peers(X)
    expected = LabelSpreading(kernel="knn").fit(peers.X, given).transduction_
    assert (peers.label(given)["LabelSpreading"] == expected).all()


def test_calibration_error_does_not_let_gaps_cancel():
    confidence, right = np.repeat([0.6, 0.9], 50), np.repeat([1.0, 0.0], 50)
    assert auto_accuracy.calibration_error(confidence, right) == pytest.approx(0.65)


def test_a_rare_class_holds_two_per_cent():
    _, y = auto_sets.with_rare_class(np.zeros((2_000, 1)), (np.arange(2_000) >= 530).astype(int))
    assert (len(y), y.sum()) == (1_500, 30)
