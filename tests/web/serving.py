"""`dtmpm label` as a real process, and plain HTTP requests to it."""

import http.client
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import dtmpm


@dataclass
class Served:
    process: subprocess.Popen
    url: str

    def request(self, method, path, body=None, **headers):
        """A path without a leading slash is under the token. Return the status, the headers and the body."""
        address = urlsplit(self.url)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(http.client.HTTPConnection(address.netloc, timeout=120)) as connection:
            connection.request(method, path if path.startswith("/") else address.path + path, body, headers)
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def ask(self, name, /, status=200, tab="a", **values):
        body = json.dumps({"tab": tab, **values})
        returned, _, answer = self.request("POST", f"api/{name}", body, Content_Type="application/json")
        assert returned == status, answer
        return json.loads(answer)

    def change(self, name, /, **values):
        return self.ask(name, **{"key": uuid.uuid4().hex, **values})

    def label(self, card, label, **values):
        return self.change("label", row=card["row"], id=card["id"], seen=card["seen"], label=label, **values)

    def settled(self):
        """Return the state once the worker has nothing to do."""
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            state = self.ask("state")["state"]
            if state["model"]["status"] == "ready" and not (state["job"] or {}).get("is_running"):
                return state
            time.sleep(0.1)
        raise TimeoutError(state)


@contextmanager
def serving(folder, *arguments):
    command = [sys.executable, "-m", "dtmpm", *arguments, "--port=0", "--no-browser"]
    environment = {**os.environ, "PYTHONPATH": str(Path(dtmpm.__file__).parents[1])}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Served(process, process.stdout.readline().split()[-1])
        finally:
            if process.poll() is None:
                process.send_signal(signal.SIGTERM)
                assert process.wait(60) == 0
