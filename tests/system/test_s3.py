"""Tables, stores, runs and exports on S3, served by moto on loopback."""

import io
import uuid

import pandas as pd
import pytest
import requests
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from tests.system.jobs import COLUMNS, METHOD, assert_plain_failure, assert_same_labels, write_tables
from tests.system.processes import Cluster, Processes

KEY = "dummy"


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(scope="module")
def env(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "NO_PROXY": "127.0.0.1",
    }


@pytest.fixture(scope="module")
def s3(endpoint):
    return S3FileSystem(key=KEY, secret=KEY, endpoint_url=endpoint, use_listings_cache=False)


@pytest.fixture(scope="module")
def bucket(s3, env, reference, tmp_path_factory):
    """A bucket that holds the reference job's tables, and the store and run that a cluster made of them."""
    url = f"s3://{uuid.uuid4().hex}"
    s3.mkdir(url)
    for table in reference.tables:
        s3.put_file(table, f"{url}/tables/{table.name}")
    with Processes(tmp_path_factory.mktemp("logs")) as processes:
        cluster = Cluster(processes)
        cluster.add_worker(env=env)
        processes.dtmpm(
            "ingest", f"{url}/tables/*.csv", "--out", f"{url}/store", *COLUMNS, *cluster.option, env=env
        )
        processes.dtmpm("fit", f"{url}/store", "--out", f"{url}/run", *METHOD, *cluster.option, env=env)
    return url


@pytest.mark.parametrize(("name", "read"), [("labels.csv", pd.read_csv), ("labels.parquet", pd.read_parquet)])
def test_a_job_on_s3_gives_the_local_labels(name, read, bucket, s3, env, reference, processes):
    processes.dtmpm("export", f"{bucket}/run", "--out", f"{bucket}/{name}", env=env)
    assert_same_labels(read(io.BytesIO(s3.cat_file(f"{bucket}/{name}"))), reference.labels)


def test_an_append_can_be_repeated_and_a_lost_chunk_is_named(bucket, s3, env, processes, tmp_path):
    store, tables = f"{bucket}/growing", write_tables(tmp_path, 2)
    processes.dtmpm("ingest", tables[0], "--out", store, *COLUMNS, env=env)
    for _ in range(2):
        processes.dtmpm("ingest", tables[1], "--out", store, "--append", env=env)
    assert '"rows": 1000' in processes.dtmpm("info", store, "--verify", "--json", env=env).output
    chunk = next(path for path in s3.find(store) if path.endswith("c/0/0"))
    s3.rm_file(chunk)
    assert_plain_failure(processes.start("dtmpm", "info", store, "--verify", env=env), chunk, "missing")


@pytest.fixture
def checked_keys(bucket, endpoint):
    """Make moto check keys. It knows none, so every key is wrong."""
    requests.post(f"{endpoint}/moto-api/reset-auth", data=b"0").raise_for_status()
    yield
    requests.post(f"{endpoint}/moto-api/reset-auth", data=b"inf").raise_for_status()


@pytest.mark.usefixtures("checked_keys")
@pytest.mark.parametrize("command", ["ingest", "fit", "export", "info"])
def test_wrong_credentials_are_not_mistaken_for_missing_data(command, bucket, env, processes, tmp_path):
    arguments = {
        "ingest": [f"{bucket}/tables/*.csv", "--out", tmp_path / "store", *COLUMNS],
        "fit": [f"{bucket}/store", "--out", tmp_path / "run", *METHOD],
        "export": [f"{bucket}/run", "--out", tmp_path / "labels.csv"],
        "info": [f"{bucket}/store"],
    }[command]
    assert_plain_failure(processes.start("dtmpm", command, *arguments, env=env), "credentials")


def test_a_worker_without_credentials_is_noticed(bucket, env, empty_cluster, processes):
    empty_cluster.add_worker(env={**env, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
    arguments = (f"{bucket}/store", "--out", f"{bucket}/refused", *METHOD, *empty_cluster.option)
    assert_plain_failure(processes.start("dtmpm", "fit", *arguments, env=env), "credentials", "worker")
