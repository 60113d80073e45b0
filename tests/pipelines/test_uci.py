import json
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipelines.adult import ADULT
from pipelines.kddcup import KDDCUP
from pipelines.uci import NOISE, main, resample_with_noise


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A file in the form of adult.data on a loopback server, and its true labels."""
    rng = np.random.default_rng(0)
    rich = rng.random(400) < 0.3
    table = pd.DataFrame((10 * (rng.normal(size=(400, 13)) + 5 + 2 * rich[:, None])).astype(int))
    table["work"], table["income"] = rng.choice([" Private", " ?"], 400), np.where(rich, " >50K", " <=50K")
    (tmp_path / "adult.data").write_text(table.to_csv(header=False, index=False) + "\n")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield replace(ADULT, url=f"http://127.0.0.1:{server.server_port}/adult.data"), rich
        server.shutdown()


def test_a_download_is_labelled_and_scored(served, client, tmp_path, capsys):
    data, rich = served
    assert main(data, "", ["--json", "--out", str(tmp_path / "out")]) == 0
    summary = json.loads(capsys.readouterr().out)
    given = pd.read_csv(tmp_path / "out/given.csv")["id"]
    labels = pd.read_parquet(tmp_path / "out/labels.parquet")["label"]
    assert (summary["rows"], summary["labeled"], summary["resampled_from"]) == (400, 20, None)
    assert summary["error"] == ((labels == ">50K") != rich).drop(given).mean() < 0.05


def test_scaling_says_so(served, client, tmp_path, capsys):
    assert main(served[0], "", [str(tmp_path / "adult.data"), "--rows", "2000", "--method", "tmpm"]) == 0
    printed = capsys.readouterr().out
    assert "2,000 rows" in printed
    assert "resampled from 400" in printed


def test_a_failed_download_and_the_wrong_file_are_explained(served, tmp_path, capsys):
    assert main(replace(served[0], url=served[0].url + ".absent"), "", []) == 1
    assert "give its path" in capsys.readouterr().err
    assert main(KDDCUP, "", [str(tmp_path / "adult.data")]) == 2
    assert "42 columns" in capsys.readouterr().err


def test_noise_spares_zeros_flags_and_text():
    table = pa.table({"amount": [0, 5, 1000], "flag": [0, 1, 1], "kind": ["a", "b", "c"]})
    rows = np.arange(3000) % 3
    copies = resample_with_noise(table, rows, np.random.default_rng(0))
    assert copies.select(["flag", "kind"]).equals(table.take(rows).select(["flag", "kind"]))
    amounts = copies["amount"].to_numpy()
    assert not amounts[rows == 0].any()
    assert amounts[rows == 2].std() == pytest.approx(1000 * NOISE, rel=0.1)


def test_the_real_adult_file(data_dir, client, capsys):
    assert main(ADULT, "", [str(data_dir / "adult.data.gz"), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["labeled"]) == (32_561, 20)
    assert summary["majority_error"] == pytest.approx(7841 / 32_561)
    assert summary["error"] < 0.35
