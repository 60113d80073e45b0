import io

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dtmpm import TMPM
from dtmpm.data.held import frames
from dtmpm.data.held.frames import FrameSurvey, needs_encoding
from dtmpm.data.readers.frames import as_frame
from dtmpm.data.readers.options import TableOptions
from dtmpm.errors import InputError
from tests.tabular import CLEAN, FEATURES


def learn_encoding(frame):
    return frames.learn_encoding(FrameSurvey.to_learn(*as_frame(frame, TableOptions())), [])


def encode_frame(frame, encoding):
    return np.vstack([read() for read in dask.compute(*FrameSurvey.of(frame).rows(encoding).readers)])


@pytest.fixture
def frame():
    return pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"]).drop(columns=["id", "label"])


def test_only_mixed_frames_are_encoded(frame):
    assert needs_encoding(frame)
    assert not needs_encoding(frame[["size", "cost"]])


@pytest.mark.parametrize(
    "types", [{}, {"city": "category", "cost": "Int64"}, {"city": object, "day": str, "size": object}]
)
def test_a_frame_is_encoded_as_its_file_is(frame, types):
    frame = frame.astype(types)
    encoding = learn_encoding(frame)
    assert encode_frame(frame, encoding).tolist() == FEATURES
    assert encode_frame(frame.iloc[:, ::-1], encoding).tolist() == FEATURES
    lazy = dd.from_pandas(frame, npartitions=3)
    assert learn_encoding(lazy) == encoding
    assert encode_frame(lazy[lazy["cost"].fillna(0) == 30], encoding).tolist() == FEATURES[2:3]


def test_pandas_categories_of_numbers_and_mixed_objects_are_categories():
    frame = pd.DataFrame({"zip": pd.Categorical([10, 20, 10]), "mixed": ["a", 1, None]})
    assert learn_encoding(frame).feature_names() == [
        "zip=10",
        "zip=20",
        "mixed=1",
        "mixed=a",
        "mixed=(missing)",
    ]


def test_bins_periods_and_huge_integers_are_read():
    frame = pd.DataFrame(
        {
            "bin": pd.cut([1, 9, np.nan], [0, 5, 10]),
            "month": pd.PeriodIndex(["2024-01", "2024-02", "2024-01"], freq="M"),
            "huge": [2**70, 0, 0],
        }
    )
    assert encode_frame(frame, learn_encoding(frame)).tolist() == [
        [19723, 2**70, 1, 0, 0],  # A month is its first day, counted from 1970.
        [19754, 0, 0, 1, 0],
        [19723, 0, 0, 0, 1],
    ]
    with pytest.raises(InputError, match="'huge' holds complex"):
        learn_encoding(frame.assign(huge=1j))


def test_ones_and_zeros_set_the_indicators_of_true_and_false():
    frame = pd.DataFrame({"member": pd.array([True, False, None])})
    encoding = learn_encoding(frame)
    assert encode_frame(frame.astype("Int64"), encoding).tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("marker", [-1, None, pd.NA])
def test_an_empty_label_is_no_class(marker):
    frame = pd.DataFrame({"size": [0.0, 1, 8, 9], "kind": ["low", "", "", "high"]})
    model = TMPM(reg=1.0, class_ratio=0.5, unlabeled=marker).fit(frame[["size"]], frame["kind"])
    assert model.transduction_.tolist() == ["low", "low", "high", "high"]


def test_messages_name_no_flags(frame):
    with pytest.raises(
        InputError, match=r"row 0: column 'size' holds numbers.*'big'\. Correct it, or replace it with NaN"
    ) as error:
        encode_frame(frame.assign(size="big"), learn_encoding(frame))
    assert "--" not in str(error.value)


def test_an_estimator_learns_from_a_category():
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    frame = pd.DataFrame({"noise": rng.normal(size=200), "colour": np.array(["red", "blue"])[truth]})
    model = TMPM(reg=1.0, class_ratio=0.5).fit(frame, np.where(np.arange(200) < 10, truth, -1))
    assert np.array_equal(model.predict(frame[["colour", "noise"]]), truth)
