import io
import json
import pkgutil
import zipfile
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import dtmpm.features
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.features.kernel import fit_kernel_map
from dtmpm.features.kinds import MAP_KINDS
from dtmpm.features.svd import fit_svd
from dtmpm.learners.model import Model
from dtmpm.runs.checkpoints import StoredCheckpoint
from dtmpm.runs.models import read_model, write_model


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.zip"
    write_model(str(path), Model((), np.array([1.0, -2.0]), np.array(0.5), 3.0), {"note": "x"})
    return path


def rewrite(path: Path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def test_every_feature_map_can_be_named_in_a_model_file():
    found = {}
    for module in pkgutil.iter_modules(dtmpm.features.__path__, "dtmpm.features."):
        for value in vars(import_module(module.name)).values():
            if is_dataclass(value) and {"kind", "__call__"} <= vars(value).keys():
                found[value.kind] = f"{value.__module__}:{value.__name__}"
    assert found == MAP_KINDS


def test_a_chain_of_maps_scores_the_same_after_loading(tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.random_array((60, 300), density=0.1, rng=rng, format="csr")
    svd = fit_svd(X, 5, 0)
    kernel = fit_kernel_map(svd(X)[:20], "rbf", gamma=0.5)
    model = Model((svd, kernel), rng.normal(size=(kernel.n_outputs, 3)), rng.normal(size=3), 2.0)
    write_model(str(tmp_path / "model.zip"), model, {})
    loaded, _ = read_model(str(tmp_path / "model.zip"))
    np.testing.assert_array_equal(loaded.scores(X), model.scores(X))
    assert loaded.logit_scale == 2.0


def test_a_checkpoint_returns_what_was_saved(tmp_path):
    checkpoint = StoredCheckpoint(str(tmp_path))
    plain = {"none": None, "flag": True, "nested": {"array": [1, (2.5, "é")]}, "far": float("-inf")}
    arrays = {"mask": np.array([True, False]), "names": np.array(["a", None], object)}
    assert checkpoint.load("a/b") is None
    checkpoint.save("a/b", {**plain, **arrays, "csr": sparse.eye_array(2), "scalar": np.float32(0.5)})
    state = checkpoint.load("a/b")
    assert {name: state[name] for name in plain} == plain
    for name, array in arrays.items():
        np.testing.assert_array_equal(state[name], array, strict=True)
    assert (state["csr"].toarray().tolist(), state["scalar"]) == ([[1, 0], [0, 1]], 0.5)


def test_code_is_never_saved(tmp_path):
    kernel = fit_kernel_map(np.eye(3), lambda A, B: A @ B.T, gamma=1.0)
    with pytest.raises(InputError, match="never code"):
        write_model(str(tmp_path / "model.zip"), Model((kernel,), np.ones(3), np.array(0.0)), {})
    assert not list(tmp_path.iterdir())


def test_a_pickled_array_is_never_loaded(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}, {}]), allow_pickle=True)
    rewrite(saved, "0.npy", lambda _: pickled.getvalue())
    with pytest.raises(DamagedDataError, match="allow_pickle"):
        read_model(str(saved))


def test_a_newer_format_is_refused(saved):
    rewrite(saved, "document.json", lambda text: json.dumps({**json.loads(text), "version": 99}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        read_model(str(saved))


def test_damage_anywhere_is_noticed_or_harmless(saved):
    content, noticed = saved.read_bytes(), 0
    for position in range(0, len(content), 3):
        flipped = content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]
        for damaged in (content[:position], flipped):
            saved.write_bytes(damaged)
            try:
                model, about = read_model(str(saved))
            except (DamagedDataError, InputError):
                noticed += 1
            else:
                assert (model.weights.tolist(), model.intercept, about) == ([1, -2], 0.5, {"note": "x"})
    assert noticed > len(content) // 3
