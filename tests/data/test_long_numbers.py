"""Numbers with more digits than a float holds are still features, and come back as they were written."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dtmpm import Project
from dtmpm.data.store.tables import open_store
from dtmpm.labeling.project.search import Condition, search
from dtmpm.labeling.sheets import write_sheet

ACCOUNTS = [-(2**53) - 1, *range(1, 1199), None, *(1234567890123456789 + step for step in range(299))]
WRITTEN = ["" if number is None else str(number) for number in ACCOUNTS]
LABELS = dict.fromkeys(range(0, 1000, 50), "old") | dict.fromkeys(range(1300, 1320), "new")


def saved(folder, form):
    accounts = pa.array(
        [number and Decimal(number) for number in ACCOUNTS] if form == "decimal" else ACCOUNTS
    )
    table = pa.table({"account": accounts, "noise": np.random.default_rng(0).random(len(ACCOUNTS))})
    if form == "frame":
        return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    if form == "jsonl":
        (folder / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
        return folder / "t.jsonl"
    if form == "csv":
        table.set_column(0, "account", pa.array(WRITTEN)).to_pandas().to_csv(folder / "t.csv", index=False)
        return folder / "t.csv"
    pq.write_table(table, folder / "t.parquet")
    return folder / "t.parquet"


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "decimal", "frame"])
def test_they_are_learnt_from_found_and_exported_in_full(dtmpm, tmp_path, form):
    project = Project("p", saved(tmp_path, form))
    project.label(LABELS)
    dtmpm("fit p")
    dtmpm("export p --with columns --out out.csv")
    exported = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert exported["account"].tolist() == WRITTEN
    assert set(exported["label"][:1199]) == {"old"}
    assert set(exported["label"][1200:1499]) == {"new"}

    dataset = project._space.dataset
    for text, conditions in ((WRITTEN[1250], []), ("", [Condition("account", "=", WRITTEN[1250])])):
        assert [row for found, _ in search(dataset, text, conditions) for row in found] == [1250]
    assert sum(len(found) for found, _ in search(dataset, "", [Condition("account", ">", "5000")])) == 299


@pytest.mark.parametrize("spelling", ["{:.5E}", "{:.0f}"])
def test_a_sheet_in_which_a_spreadsheet_rounded_them_is_taken_back(dtmpm, tmp_path, spelling):
    project = Project("p", saved(tmp_path, "csv"))
    rows = np.arange(1200, 1230)
    write_sheet("sheet.csv", project._space.dataset, rows, {})
    sheet = pd.read_csv("sheet.csv", dtype=str)
    assert sheet["account"].tolist() == WRITTEN[1200:1230]
    sheet["account"] = [spelling.format(int(text[:15].ljust(len(text), "0"))) for text in sheet["account"]]
    sheet.assign(label=["old", "new"] * 15).to_csv("sheet.csv", index=False)
    dtmpm("fit p --labels sheet.csv")
    assert project.labels.index.tolist() == rows.tolist()


def test_they_may_first_come_with_appended_rows(dtmpm, tmp_path):
    for name, numbers in (("old", WRITTEN[1:50]), ("new", WRITTEN[1200:1250])):
        (tmp_path / f"{name}.csv").write_text("\n".join(["account", *numbers]))
    dtmpm("ingest old.csv --out store")
    dtmpm("ingest new.csv --out store --append")
    shown = open_store("store").originals(np.arange(99))["account"]
    assert shown.to_pylist() == WRITTEN[1:50] + WRITTEN[1200:1250]


def test_decimals_after_them_change_nothing(dtmpm, tmp_path):
    written = [f"{text}.0" for text in WRITTEN[1200:1250]]
    (tmp_path / "t.csv").write_text("\n".join(["account", *written]))
    dtmpm("ingest t.csv --out store")
    assert open_store("store").originals(np.arange(50))["account"].to_pylist() == written
