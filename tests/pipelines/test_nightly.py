import pandas as pd
import pytest

from pipelines import nightly
from tests.feed import DAILY_ROWS, classes_of, fill, finished_project, rows_of_day

pytestmark = pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")


def test_nights_take_each_dropped_file_once_and_say_whether_the_guarantee_stands(tmp_path):
    finished_project(tmp_path / "project")
    arguments, drop, sheet = [f"{tmp_path}/project", str(tmp_path)], tmp_path / "drop", tmp_path / "sheet.csv"
    assert nightly.main(arguments) == 0
    (drop / ".unfinished.csv").write_text("key,mon")
    for number in range(1, 6):
        fill(sheet)
        rows_of_day(number).to_csv(drop / "rows.csv", index=False)
        assert nightly.main(arguments) == 0
    assert [path.name for path in drop.iterdir()] == [".unfinished.csv"]
    assert len(list(tmp_path.glob("taken/*"))) == 5
    labels = pd.read_parquet(tmp_path / "labels.parquet").set_index("id")
    truth = classes_of(pd.concat(map(rows_of_day, range(6))).set_index("key"))
    accepted = labels.query("status == 'accepted'")["label"]
    assert len(accepted) > 3 * DAILY_ROWS
    assert (accepted != truth[accepted.index]).mean() <= 0.05

    fill(sheet, contrary=True)
    rows_of_day(6).drop(columns="key").to_csv(drop / "bad.csv", index=False)
    assert nightly.main(arguments) == 2
    (refused,) = tmp_path.glob("reading/*")
    rows_of_day(6).to_csv(refused, index=False)
    assert nightly.main(arguments) == 3
    assert len(pd.read_parquet(tmp_path / "labels.parquet")) == 7 * DAILY_ROWS
