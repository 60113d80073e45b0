import asyncio
import http.client
import json
import random
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest
from starlette.responses import PlainTextResponse

from dtmpm import Project
from dtmpm.web.guards import Guard
from dtmpm.web.requests import MAX_BYTES
from dtmpm.web.server import listen
from tests.projects import customers
from tests.web.serving import serving

pytestmark = pytest.mark.slow

TABLE, TRUTH = customers()
JSON = {"Content_Type": "application/json"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    TABLE.to_csv(folder / "customers.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def served(folder):
    with serving(
        folder, "label", "customers.csv", "--id=key", "--project=p", "--classes=stays,leaves"
    ) as served:
        served.settled()
        yield served


def test_it_listens_on_loopback_only(served):
    connections = psutil.Process(served.process.pid).net_connections()
    assert {each.laddr.ip for each in connections if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_request_needs_the_token_and_our_own_host_and_origin(served):
    for path in ["/", "/app.js", "/wrong/", "/api/state", urlsplit(served.url).path[:-2] + "/"]:
        assert served.request("GET", path)[0] == 403
    for headers in [
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ]:
        assert served.request("POST", "api/state", '{"tab": "a"}', **JSON, **headers)[0] == 403
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert served.request("POST", "api/state", '{"tab": "a"}', **JSON, **tunnel)[0] == 200
    policy = served.request("GET", "")[1]["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_a_ticket_leads_to_the_token_once():
    async def statuses():
        guard, sent = Guard(PlainTextResponse("in"), "token", "ticket"), asyncio.Queue()
        for path in ("/ticket", "/ticket", "/token/"):
            await guard(
                {"type": "http", "method": "GET", "path": path, "headers": [(b"host", b"localhost")]},
                None,
                sent.put,
            )
        return [sent.get_nowait().get("status") for _ in range(6)][::2]

    assert asyncio.run(statuses()) == [307, 403, 200]


def test_no_file_is_served_but_its_own_and_the_exports(served, folder):
    (folder / "p/exports").mkdir(exist_ok=True)
    (folder / "p/exports/notes.txt").write_text("mine")
    (folder / "p/exports/labels.parquet").symlink_to(folder / "customers.csv")
    for path in [
        "../server.py",
        "..%2Fserver.py",
        "exports/../project.sqlite",
        "exports/..%2Fproject.sqlite",
        "exports/notes.txt",
        "exports/labels.parquet",
    ]:
        assert served.request("GET", path)[0] == 404


@pytest.mark.parametrize(
    ("name", "body", "status"),
    [
        ("state", "{", 400),
        ("state", b"\xff\xfe\xfd", 400),
        ("state", "[" * 50_000, 400),
        ("state", "[]", 400),
        ("state", "{}", 400),
        ("state", '{"tab": "a", "more": 1}', 400),
        ("state", '{"tab": "\\ud800"}', 400),
        ("state", " " * (MAX_BYTES + 1), 413),
        ("state", iter([b" " * MAX_BYTES, b" "]), 413),
        ("row", '{"tab": "a", "row": -1}', 400),
        ("row", '{"tab": "a", "row": 600}', 400),
        ("row", '{"tab": "a", "row": 1e400}', 400),
        ("next", '{"tab": "a", "queue": []}', 400),
        ("search", '{"tab": "a", "text": "", "conditions": [["calls", "~", "1"]]}', 400),
        ("label", '{"tab": "a", "key": "k", "row": 0, "id": "c-0", "label": "stasy"}', 400),
        ("label", '{"tab": "a", "key": "k", "row": 0, "id": "c-0", "label": ""}', 400),
        ("label", '{"tab": "a", "key": "k", "row": 0, "id": "c-1", "label": "stays"}', 409),
        ("export", '{"tab": "a", "key": "k", "name": "../x.csv", "extras": []}', 400),
        ("_cards", '{"rows": [0]}', 404),
    ],
    ids=range(19),
)
def test_a_bad_request_gets_a_plain_refusal(served, name, body, status):
    returned, _, answer = served.request("POST", f"api/{name}", body, **JSON)
    assert returned == status
    assert "Unexpected" not in json.loads(answer)["problem"]


def test_a_form_is_refused(served):
    assert served.request("POST", "api/state", '{"tab": "a"}', Content_Type="text/plain")[0] == 415


def test_two_tabs_neither_lose_nor_double_a_label(served, folder):
    first, second = (served.ask("next", tab=tab, queue="label")["row"] for tab in "ab")
    assert first["row"] != second["row"]
    for _ in range(2):
        served.label(first, "stays", tab="a", key="once")
    served.label(second, "leaves", tab="b")
    assert "keeps that label" in served.label(first, "leaves", tab="b", status=409)["problem"]
    served.label(first, None, tab="b", status=409)
    assert Project(folder / "p").labels["label"].to_dict() == {first["id"]: "stays", second["id"]: "leaves"}
    assert served.change("undo", tab="a", queue="label")["next"]["id"] == first["id"]
    assert served.change("undo", tab="a")["undone"] is None
    assert served.change("undo", tab="b")["state"]["labeled"] == 0


def test_the_page_and_a_plain_fit_give_the_same_labels(served, folder, dtmpm):
    card = served.ask("next", queue="label")["row"]
    for _ in range(24):
        card = served.label(card, TRUTH[card["id"]], queue="label")["next"]
    assert (Project(folder / "p").labels["origin"] == "random").sum() in range(4, 13)
    for name in ("answers.csv", "labels.csv"):
        served.change("export", name=name, extras=[])
        assert served.settled()["job"]["problem"] is None
    dtmpm("fit --id key --out run --labels", folder / "p/exports/answers.csv", folder / "customers.csv")
    dtmpm("export run --out plain.csv")
    with open("plain.csv", "rb") as plain:
        assert served.request("GET", "exports/labels.csv")[2] == plain.read()


def test_a_port_that_is_taken_is_explained(dtmpm):
    with listen(0) as taken:
        assert "Cannot use port" in dtmpm.fails(f"label --project p --port {taken.getsockname()[1]}")


def test_a_kill_loses_no_acknowledged_label_and_leaves_no_process(tmp_path):
    project = Project(tmp_path / "p", data=TABLE, id="key", classes=["stays", "leaves"])
    acknowledged, ids = {}, iter(enumerate(TRUTH.index))
    for moment in random.Random(0).sample(range(20, 300), 2):
        with serving(tmp_path, "label", "--project=p") as served:
            served.ask("state")
            children = psutil.Process(served.process.pid).children()
            killer = threading.Timer(moment / 1000, served.process.kill)
            with suppress(OSError, http.client.HTTPException):
                for row, id_ in ids:
                    served.label({"row": row, "id": id_, "seen": 0}, TRUTH[id_])
                    acknowledged[id_] = TRUTH[id_]
                    if killer.ident is None:
                        killer.start()
            served.process.wait()
        assert acknowledged.items() <= project.labels["label"].to_dict().items()
        deadline = time.monotonic() + 60
        while any(map(is_running, children)):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
