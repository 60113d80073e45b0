"""Hints as people save them, and their way to the rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dtmpm.core.arrays import UNLABELED
from dtmpm.data.labels import hint_places, hint_shards
from dtmpm.data.labels.hint_classes import hinted_classes
from dtmpm.data.labels.hints import Hints
from dtmpm.engine.source import Source

IDS, LABELS = np.arange(1, 151), np.array(["ant", "bee", "cat"] * 50)


def save(ids=IDS, **hints):
    pd.DataFrame({"id": ids, "x": np.sin(IDS)}).to_csv("rows.csv", index=False)
    pd.DataFrame({"id": ids, "label": LABELS} | hints).to_csv("hints.csv", index=False)


def taken(dtmpm, options="--id id"):
    dtmpm(f"fit rows.csv --hints hints.csv --method hints --out run {options}")
    return dtmpm.export("run")


def classes_of_run():
    return json.loads(Path("run/run.json").read_text())["summary"]["classes"]


@pytest.mark.parametrize("probability", [0.85, "0,85", "85%", "85 %", 85])
def test_a_probability_may_be_a_percentage(dtmpm, probability):
    save(probability=probability)
    assert taken(dtmpm)["probability"].tolist() == pytest.approx([0.85] * len(IDS))


@pytest.mark.parametrize(
    ("ids", "spelt"),
    [([f"{id_:03}" for id_ in IDS], IDS), (IDS, IDS * 1.0), (IDS + 15 * 10**17, IDS + 15 * 10**17)],
    ids=["zeros lost", "floats", "19 digits"],
)
def test_ids_that_are_numbers_match_however_they_are_spelt(dtmpm, ids, spelt):
    save(ids, id=spelt)
    assert taken(dtmpm)["label"].tolist() == LABELS.tolist()


def test_ids_are_not_taken_for_row_numbers_nor_those_for_ids(dtmpm):
    save()
    assert "may be row numbers" in dtmpm.fails("fit rows.csv --drop id --hints hints.csv --out run")
    pd.DataFrame({"row": IDS - 1, "label": LABELS}).to_csv("hints.csv", index=False)
    assert "needs the columns" in dtmpm.fails("fit rows.csv --id id --hints hints.csv --out run")
    assert taken(dtmpm, "--drop id")["label"].tolist() == LABELS.tolist()


def test_hints_that_no_row_has_make_no_class(dtmpm):
    save(id=[*IDS, *IDS, *-IDS], label=["old"] * len(IDS) + [*LABELS] + ["foreign"] * len(IDS))
    taken(dtmpm)
    assert classes_of_run() == ["ant", "bee", "cat"]


def test_a_word_for_a_gap_is_a_hint_if_it_is_a_class(dtmpm):
    save(label=np.where(LABELS == "bee", "NA", LABELS))
    taken(dtmpm, "--id id --unlabeled=")
    assert classes_of_run() == ["ant", "cat", "NA"]


@pytest.mark.parametrize(
    ("names", "labeled", "unlabeled", "classes"),
    [
        (["ant", "bee", "Unknown"], {}, None, ["ant", "bee"]),
        (["ant", "bee", "Unknown"], {}, "", ["ant", "bee", "Unknown"]),
        (["0", "1", "-1"], {}, "-1", ["0", "1"]),
        (["1", "-1"], {}, None, ["1", "-1"]),
        (["0", "1"], {"ant": 2, "bee": 2}, None, []),
    ],
)
def test_a_refusal_to_guess_and_other_words_for_the_classes_add_none(names, labeled, unlabeled, classes):
    assert hinted_classes(Hints("", counts=dict.fromkeys(names, 50)), labeled, unlabeled)[0] == classes


class _Ids:
    def __init__(self, ids):
        self._ids = pa.array(ids)

    def ids(self):
        return self._ids


@pytest.mark.parametrize("spell", [int, "k{}".format, "{:04}".format], ids=["numbers", "words", "padded"])
def test_hints_in_any_order_reach_their_rows_with_one_read_of_each_shard(tmp_path, monkeypatch, spell):
    monkeypatch.setattr(hint_shards, "BLOCK_ROWS", 100)
    monkeypatch.setattr(hint_places, "_PART_ROWS", 300)
    rng, names = np.random.default_rng(0), ["a", "b", "c"]
    blocks = [list(map(spell, ids)) for ids in np.split(rng.permutation(600), [150, 150, 151, 400])]
    ids, codes, chances = (
        list(map(spell, rng.integers(700, size=800))),
        rng.integers(3, size=800),
        rng.random(800),
    )
    hints = Hints(str(tmp_path)).with_table(
        pa.table({"id": ids, "label": np.take(names, codes), "probability": chances})
    )
    source = Source(list(map(_Ids, blocks)), list(map(len, blocks)), 1, (0, 0))
    reads, read = [], hint_shards.shard_bytes
    monkeypatch.setattr(hint_shards, "shard_bytes", lambda *where: reads.append(where) or read(*where))

    def found(hints):
        return np.hstack(list(source.scan(lambda block: hints.in_block(block, names), None))).T

    last = dict(zip(ids, zip(codes, chances, strict=True), strict=True))
    expected = np.array([last.get(id_, (UNLABELED, np.nan)) for block in blocks for id_ in block])
    with hint_places.placed(hints, source) as placed:
        np.testing.assert_allclose(found(placed), expected)
        assert len(reads) == len(hints.shards) == 8
        assert placed.n_found == np.sum(expected[:, 0] != UNLABELED)
    np.testing.assert_allclose(found(hints), expected)
    assert {path.name for path in tmp_path.iterdir()} == {shard["file"] for shard in hints.shards}
