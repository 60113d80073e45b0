"""Stores on S3, served by moto on loopback, with rivals and folder markers."""

import pytest
from botocore.exceptions import ClientError
from s3fs.errors import translate_boto_error

from dtmpm import files
from dtmpm.data.ingest.job import ingest
from dtmpm.data.store.manifest import read_manifest, transaction
from dtmpm.data.store.tables import open_store
from dtmpm.errors import JobError
from tests.tabular import saved

pytestmark = pytest.mark.slow


def commit(url, value):
    with transaction(url, "test", 1) as change:
        change.commit({"value": value}, [change.new_folder()])


def test_a_name_is_never_a_glob(s3, bucket):
    commit(f"s3://{bucket}/day1", "neighbour")
    for value in ("old", "new"):
        commit(f"s3://{bucket}/day[12]", value)
    assert files.names_in(f"s3://{bucket}/day[12]/manifests") == ["00000002.json"]
    files.remove(f"s3://{bucket}/day[12]")
    assert files.names_in(f"s3://{bucket}") == ["day1"]
    assert read_manifest(f"s3://{bucket}/day1", "test", 1)["value"] == "neighbour"


def test_folder_markers_are_not_files(s3, bucket, tmp_path):
    for key in ("store/", "store/segments_$folder$"):
        s3.call_s3("put_object", Bucket=bucket, Key=key, Body=b"")
    ingest([saved(tmp_path, "x\n1\n5\n")], url := f"s3://{bucket}/store")
    assert open_store(url).n_rows == 2
    files.remove(url)
    assert s3.call_s3("list_objects_v2", Bucket=bucket)["KeyCount"] == 0


@pytest.mark.parametrize(
    ("status", "code", "written_by", "winner"),
    [
        (409, "ConditionalRequestConflict", None, "mine"),
        (409, "ConditionalRequestConflict", "rival", "rival"),
        (412, "PreconditionFailed", "rival", "rival"),
        (412, "PreconditionFailed", "mine", "mine"),
    ],
)
def test_a_conflict_on_the_manifest_has_one_winner(s3, bucket, monkeypatch, status, code, written_by, winner):
    url, pipe_file = f"s3://{bucket}/store", s3.pipe_file

    def conflict(*arguments, **options):
        monkeypatch.undo()
        if written_by == "rival":
            commit(url, "rival")
        elif written_by == "mine":  # The answer to the first try was lost.
            pipe_file(*arguments, **options)
        response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
        raise translate_boto_error(ClientError(response, "PutObject"))

    monkeypatch.setattr(s3, "pipe_file", conflict)
    if winner == "mine":
        commit(url, "mine")
    else:
        with pytest.raises(JobError, match="Another job changed"):
            commit(url, "mine")
    assert read_manifest(url, "test", 1)["value"] == winner
    assert len(files.names_in(f"{url}/segments")) == 2  # The winner's folder, and zarr.json.
