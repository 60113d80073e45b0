import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.data.embedding.network import Network
from dtmpm.data.store.tables import open_store
from dtmpm.errors import InputError
from tests.texts import WORDS, make_model, make_texts, word_vectors

PROMPT_LEFT_OUT = {
    "config_sentence_transformers.json": {"prompts": {"classification": "w7 w8 "}},
    "1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False},
}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("DTMPM_CACHE", str(tmp_path / "cache"))
    return make_model(tmp_path / "model")


@pytest.fixture
def embedded(monkeypatch):
    """Every text that goes through a model in this process."""
    seen, embed = [], Network.embed
    monkeypatch.setattr(
        Network, "embed", lambda self, texts, *more: seen.extend(texts) or embed(self, texts, *more)
    )
    return seen


def save(path, texts, truth=None, n_labels=12):
    labels = [f"c{truth[row]}" if truth is not None and row < n_labels else "" for row in range(len(texts))]
    pd.DataFrame({"text": texts, "topic": labels}).to_csv(path, index=False)


def error(dtmpm, run, truth):
    return np.mean(dtmpm.export(run)["label"].str[1:].astype(int) != truth)


def unit(vector):
    return vector / np.linalg.norm(vector)


def states(text):
    return word_vectors()[[WORDS.index(word) if word in WORDS else 0 for word in text.split()]]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, lambda text: states(text).mean(axis=0)),
        ({"1_Pooling/config.json": {"pooling_mode_cls_token": True}}, lambda text: states(text)[0]),
        ({"1_Pooling/config.json": {"pooling_mode_max_tokens": True}}, lambda text: states(text).max(axis=0)),
        ({"1_Pooling/config.json": {"pooling_mode": "lasttoken"}}, lambda text: states(text)[-1]),
        ({"config.json": {"_name_or_path": "BAAI/bge-small-en"}}, lambda text: states(text)[0]),
        (
            {"config.json": {"_name_or_path": "x/e5-small"}},
            lambda text: states(f"query : {text}").mean(axis=0),
        ),
        (
            {"config_sentence_transformers.json": {"prompts": {"a": "w7 "}, "default_prompt_name": "a"}},
            lambda text: states(f"w7 {text}").mean(axis=0),
        ),
        ({"sentence_bert_config.json": {"max_seq_length": 2}}, lambda text: states(text)[:2].mean(axis=0)),
        (PROMPT_LEFT_OUT, lambda text: states(text).mean(axis=0)),
    ],
)
def test_a_model_is_used_as_its_files_say(tmp_path, settings, expected):
    texts = ["w1 w400 w800", "w5", "w9 unknown w2 w3", "w4 w5 w6"]
    vectors = EmbeddingModel.named(make_model(tmp_path, settings=settings)).load().embed(texts)
    assert vectors == pytest.approx(np.array([unit(expected(text)) for text in texts]), abs=1e-6)


@pytest.mark.parametrize("prompt", [{}, PROMPT_LEFT_OUT])
def test_a_document_is_embedded_in_pieces_to_its_end(tmp_path, prompt):
    name = make_model(
        tmp_path, settings=prompt | {"sentence_bert_config.json": {"max_seq_length": 5 if prompt else 3}}
    )
    pieces = ["w1 w400 w800", "w2 w3 w4", "w801 w802 w803"]
    whole, cut = (EmbeddingModel.named(name, in_pieces=flag) for flag in (True, False))
    vectors = whole.load().embed([" ".join(pieces), "w5"])
    assert vectors[0] == pytest.approx(
        unit(sum(unit(states(piece).mean(axis=0)) for piece in pieces)), abs=1e-6
    )
    assert vectors[1] == pytest.approx(cut.load().embed(["w5"])[0])
    assert whole.digest != cut.digest


def test_a_text_is_read_to_the_models_limit_but_an_earlier_record_keeps_its_vectors(tmp_path):
    name = make_model(tmp_path, settings=PROMPT_LEFT_OUT | {"tokenizer_config.json": {"model_max_length": 6}})
    cut = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    tokenizer = tmp_path / "tokenizer.json"
    tokenizer.write_text(json.dumps(json.loads(tokenizer.read_text()) | {"truncation": cut}))
    text = "w1 w400 w800 w2 w3"
    vector = EmbeddingModel.named(name).load().embed([text])[0]
    assert vector == pytest.approx(unit(states(text)[:4].mean(axis=0)), abs=1e-6)

    parts = ['{"pooling": "mean", "prefix": "w7 w8 ", "max_tokens": 3, "lower_case": false}']
    parts += [
        hashlib.sha256(path.read_bytes()).hexdigest() for path in (tokenizer, tmp_path / "onnx/model.onnx")
    ]
    digest = hashlib.sha256(" ".join(parts).encode()).hexdigest()
    saved = {"name": name, "revision": None, "digest": digest, "n_dimensions": 12, "all_rows": False}
    vector = EmbeddingModel.from_json(saved).found_at(name).load().embed([text])[0]
    assert vector == pytest.approx(unit(states("w7 w8 w1").mean(axis=0)), abs=1e-6)


def test_weights_in_another_file_are_part_of_a_model(model, tmp_path):
    import onnx

    path = tmp_path / "model/onnx/model.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="table.bin")
    recorded = EmbeddingModel.named(model)
    path.with_name("table.bin").write_bytes(word_vectors(seed=1).tobytes())
    with pytest.raises(InputError, match="digest"):
        recorded.load()


def test_a_large_table_is_embedded_whole_unless_the_user_asks(dtmpm, model, monkeypatch):
    monkeypatch.setattr("dtmpm.data.ingest.job.FEW_ROWS", 10)
    save("a.csv", *make_texts(30))
    command = f"ingest a.csv --label topic --embed text --embedding-model {model} --overwrite --out s"
    for flag, rows in (("", 30), ("--embed-all", 30), ("--embed-sparingly", 0)):
        assert dtmpm.json(f"{command} {flag}")["embedded"]["rows"] == rows
        assert open_store("s").source().spans[0].optional == (rows == 0)
    assert "contradict" in dtmpm.fails(f"{command} --embed-all --embed-sparingly")


def test_a_model_that_cannot_be_used_rightly_is_refused(tmp_path, monkeypatch):
    faults = {
        "Dense layer": {"modules.json": [{"type": "sentence_transformers.models.Dense"}]},
        "weightedmean": {"1_Pooling/config.json": {"pooling_mode_weightedmean_tokens": True}},
        "Cannot use": {"tokenizer.json": "nonsense"},
    }
    for number, (message, settings) in enumerate(faults.items()):
        with pytest.raises(InputError, match=message):
            EmbeddingModel.named(make_model(tmp_path / str(number), settings=settings))
    (tmp_path / "0/onnx/model.onnx").unlink()
    with pytest.raises(InputError, match="has no ONNX file"):
        EmbeddingModel.named(str(tmp_path / "0"))
    with pytest.raises(InputError, match="neither a folder nor"):
        EmbeddingModel.named(str(tmp_path / "absent"))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"pip install 'dtmpm\[embed\]'"):
        EmbeddingModel.named(None)


@pytest.mark.slow
def test_no_network_gives_one_message(tmp_path):
    save(tmp_path / "t.csv", *make_texts(30))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        command = [
            sys.executable,
            "-m",
            "dtmpm",
            "ingest",
            tmp_path / "t.csv",
            "--embed",
            "text",
            "--out",
            tmp_path / "s",
        ]
        done = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
    assert "Hugging Face cannot be reached" in done.stderr
    assert not (tmp_path / "s").exists()


def test_no_text_is_embedded_twice(dtmpm, model, embedded):
    texts, truth = make_texts(400)
    save("a.csv", [*texts[:200], "NA", *texts[:100]], truth)
    save("b.csv", texts[150:])
    assert dtmpm.json("ingest a.csv --label topic --embed text --out s --embedding-model", model)[
        "embedded"
    ] == {
        "rows": 301,
        "new_texts": 200,
    }
    assert dtmpm.json("ingest b.csv --append --out s")["embedded"]["new_texts"] == 200
    shutil.move("s", "moved")
    assert dtmpm.json("fit moved --out run")["embedded_rows"] == 551
    dtmpm("suggest run --out sheet.csv")
    assert sorted(embedded) == sorted(texts)
    source = open_store("moved").source()
    vectors = source.spans[0].of(source.parts[0].features(np.array([3, 200])))
    assert vectors == pytest.approx(np.array([unit(states(texts[3]).mean(axis=0)), np.zeros(12)]), abs=1e-3)


def test_a_stopped_ingest_goes_on_where_it_was(dtmpm, model, embedded, monkeypatch):
    texts, truth = make_texts(300)
    save("a.csv", texts, truth)
    command = f"ingest a.csv --label topic --embed text --out s --embedding-model {model}"
    with monkeypatch.context() as patch:
        embed = Network.embed

        def stopping(self, *arguments):
            if len(embedded) > 100:
                raise KeyboardInterrupt
            return embed(self, *arguments)

        patch.setattr(Network, "embed", stopping)
        dtmpm(command, status=1)
    assert 100 < len(embedded) < 300
    dtmpm(command)
    assert sorted(embedded) == sorted(texts)


def test_damaged_vectors_are_made_again(dtmpm, model, tmp_path):
    save("a.csv", *make_texts(200))
    dtmpm("ingest a.csv --label topic --embed text --out s --embedding-model", model)
    before = open_store("s").source().parts[0].features()
    vectors, keys = (sorted(tmp_path.glob(f"s/embeddings/*/*/{name}/c/**/0")) for name in ("vectors", "keys"))
    next(path for path in vectors if path.is_file()).write_bytes(b"altered")
    keys[-1].unlink()
    assert (open_store("s").source().parts[0].features() != before).nnz == 0


def test_vectors_help_where_words_cannot_and_predict_refuses_another_model(dtmpm, model, tmp_path):
    texts, truth = make_texts(450)
    save("a.csv", texts, truth)
    assert "--embed" in dtmpm("fit a.csv --label topic --out words").out
    dtmpm("fit a.csv --label topic --embed text --out run --embedding-model", model)
    assert error(dtmpm, "run", truth) < 0.15 < 0.3 < error(dtmpm, "words", truth)
    shutil.move(model, "elsewhere")
    shutil.rmtree("cache")
    assert "--embedding-model" in dtmpm.fails("predict run a.csv --out p.csv")
    other = make_model(tmp_path / "other", word_vectors(seed=1))
    assert "digest" in dtmpm.fails("predict run a.csv --out p.csv --embedding-model", other)
    dtmpm("predict run a.csv --out p.csv --embedding-model elsewhere")
    assert pd.read_csv("p.csv")["label"][12:].tolist() == dtmpm.export("run")["label"][12:].tolist()
    make_model(tmp_path / "model", word_vectors(seed=1))
    assert "digest" in dtmpm.fails("predict run a.csv --out q.csv")


def test_python_gives_what_the_command_does(dtmpm, model):
    from dtmpm import AutoLabeler, load_model, save_model

    texts, truth = make_texts(300)
    save("a.csv", texts, truth)
    dtmpm("fit a.csv --label topic --embed text --out run --embedding-model", model)
    expected = dtmpm.export("run")["label"].str[1:].astype(int).tolist()
    y = np.where(np.arange(300) < 12, truth, -1)
    for X, embed in ((texts, True), (pd.DataFrame({"body": texts}), ["body"])):
        labeler = AutoLabeler(embed=embed, embedding_model=model).fit(X, y)
        assert labeler.transduction_.tolist() == expected
    save_model(labeler, "model.zip")
    assert load_model("model.zip").predict(texts[12:20]).tolist() == expected[12:20]
    with pytest.raises(InputError, match="embed needs"):
        AutoLabeler(embed=True).fit(np.eye(300), y)


@pytest.mark.slow
def test_a_large_table_embeds_the_pool_and_the_rows_in_doubt(dtmpm, model, embedded, monkeypatch):
    for place in (
        "learners.auto.pool.POOL_ROWS",
        "learners.auto.student.FEW_ROWS",
        "labeling.suggest.POOL_ROWS",
    ):
        monkeypatch.setattr(f"dtmpm.{place}", 2_000)
    texts, truth = make_texts(8_000, length=10)
    save("a.csv", texts, truth, 30)
    command = f"fit a.csv --label topic --embed text --embedding-model {model}"
    summary = dtmpm.json(command, "--out", "run", "--embed-sparingly")
    dtmpm("suggest run --out sheet.csv")
    dtmpm("suggest run --novel --out novel.csv")
    dtmpm("predict run a.csv --out p.csv")
    assert 1_900 < summary["embedded_rows"] < 4_500
    assert 0 <= len(embedded) - summary["embedded_rows"] <= 400  # A glance, to name the leading features.
    assert pd.read_csv("p.csv")["label"][30:].tolist() == dtmpm.export("run")["label"][30:].tolist()
    assert dtmpm.json(command, "--out", "all")["embedded_rows"] == len(embedded) == 8_000
    dtmpm("suggest all --novel --out more.csv")
    assert error(dtmpm, "run", truth) < error(dtmpm, "all", truth) + 0.015


def test_workers_embed(dtmpm, model, cluster, embedded):
    texts, truth = make_texts(300)
    save("a.csv", texts * 2, truth)
    more = "--embedding-model", model, "--scheduler", cluster.scheduler_address
    assert (
        dtmpm.json("ingest a.csv --label topic --embed text --out s", *more)["embedded"]["new_texts"] == 300
    )
    dtmpm("fit s --out run --method tmpm")
    assert embedded == []
    assert error(dtmpm, "run", np.tile(truth, 2)) < 0.2


@pytest.mark.slow
@pytest.mark.skipif(
    "DTMPM_DOWNLOADS" not in os.environ, reason="set DTMPM_DOWNLOADS=1 to download the real model"
)
def test_the_default_model():
    texts = ["My card has not arrived.", "Where is the card that I ordered?", "The striker scored twice."]
    exact = EmbeddingModel.named("Xenova/all-MiniLM-L6-v2:onnx/model.onnx").load().embed(texts)
    # From sentence-transformers, with sentence-transformers/all-MiniLM-L6-v2.
    reference = [
        [-0.02564, 0.02665, 0.0038, 0.01305],
        [-0.015, 0.09653, -0.02123, 0.05817],
        [0.04181, 0.0258, -0.08942, 0.06435],
    ]
    np.testing.assert_allclose(exact[:, :4], reference, atol=1e-4)
    network = EmbeddingModel.named(None).load()
    vectors = network.embed(texts)
    assert np.vecdot(vectors, exact).min() > 0.98
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]
    assert np.array_equal(network.embed(["Your card has not left.", texts[0]])[1], vectors[0])
