"""A real `pdpp up`, and a real browser to look at it."""

import http.client
import itertools
import json
import os
import signal
import socket
from contextlib import closing, contextmanager, suppress

import psutil

from tests.support import program

_QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Below those that the system hands out, which a client may take before our server binds one.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = itertools.count(20_000 + 300 * (_WORKER % 40), 3)


def free_port():
    """The two after it are left for `pdpp up`, which takes them too."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def request(port, method, path, body=None, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as client:
        client.request(method, path, body, headers or {})
        response = client.getresponse()
        return response.status, response.read()


class Served:
    def __init__(self, process, port, webhook_port):
        self.process, self.port, self.webhook_port = process, port, webhook_port
        self.url = f"http://127.0.0.1:{port}"

    def graphql(self, query):
        body, headers = json.dumps({"query": query}), {"Content-Type": "application/json"}
        return json.loads(request(self.port, "POST", "/graphql", body, headers)[1])["data"]

    def runs(self, **tags):
        """The statuses of the Dagster runs that have these `pdpp/` tags, newest first."""
        wanted = ", ".join(f'{{key: "pdpp/{k}", value: "{v}"}}' for k, v in tags.items())
        query = (
            f"{{runsOrError(filter: {{tags: [{wanted}]}}) {{... on Runs {{results {{status}}}}}}}}"
        )
        return [run["status"] for run in self.graphql(query)["runsOrError"]["results"]]

    def listening_on(self):
        family = [psutil.Process(self.process.pid), *self.children()]
        sockets = [s for member in family for s in member.net_connections() if s.status == "LISTEN"]
        return {s.laddr.ip.removeprefix("::ffff:") for s in sockets}

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@contextmanager
def up(bench):
    port, webhook_port = free_port(), free_port()
    process = bench.start("up", "--port", port, "--webhook-port", webhook_port)
    served = Served(process, port, webhook_port)
    try:
        assert served.url in process.stdout.readline(), process.stderr.read()
        yield served
    finally:
        started = served.children() if process.poll() is None else []
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    alive = [p for p in psutil.wait_procs(started, timeout=30)[1] if p.status() != "zombie"]
    assert (process.returncode, alive) == (0, [])


@contextmanager
def browser_page(width=1500, height=900):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=_QUIET_BROWSER
        )
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(120_000)
        try:
            yield page
        except Exception:
            print(page.locator("body").aria_snapshot())  # pytest shows it with the failure.
            raise
        browser.close()
