"""Keeping Dagster, the pages and the webhook port running, all on loopback."""

import http.client
import json
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.clock import system_clock
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.settings.connection import Connection, load_connections
from pdpp_pipeline.home.web_address import (
    DAGSTER_PORT_VARIABLE,
    LOOPBACK,
    PORT_VARIABLE,
    entry_url,
    open_in_browser,
    remember_port,
)
from pdpp_pipeline.operations.serving.service import (
    Service,
    alone_in,
    end_leftover,
    stop_all,
)
from pdpp_pipeline.operations.serving.webhooks import listening
from pdpp_pipeline.runs.pending import finish_interrupted_work
from pdpp_pipeline.runs.process.interrupts import deferred_interrupts
from pdpp_pipeline.runs.webhooks import webhook_of
from pdpp_pipeline.store.journal import Forgotten
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.streams import stream_facts
from pdpp_pipeline.store.ledger.totals import totals_revisions
from pdpp_pipeline.store.trust import trust_of

_LOCATION = "pdpp"
_SERVICES = ("upkeep", "code-server", "webserver", "sandbox", "daemon")
_LEAST_PAUSE_SECONDS = 3
_SHARE_OF_A_CORE = 0.03  # For looking at the settings, however many connections there are.


@dataclass(frozen=True)
class _Loaded:
    """All that the definitions are made from. When it changes, they are loaded again."""

    settings: list[object]
    webhooks: list[str]


def serve(
    home: Home,
    port: int,
    webhook_port: int | None,
    say: Callable[[str], None],
    opens_browser: bool = False,
) -> None:
    """Returns on Ctrl-C or SIGTERM, once all that it started has ended."""
    with ExitStack() as stack:
        stack.enter_context(alone_in(home, "up"))
        for name in _SERVICES:
            end_leftover(home, name)
        for option, chosen in (("--port", port), ("--webhook-port", webhook_port)):
            if chosen is not None and _free_port(chosen) is None:
                raise UsageError(f"Port {chosen} is taken. Choose another with {option}.")
        # A handler of ours is reset in each child. An inherited "ignore" would make Dagster deaf.
        stop = stack.enter_context(deferred_interrupts())
        sandbox_port = _free_port(port + 1) or _any_port()
        sandbox_url = entry_url(home, sandbox_port)
        remember_port(home, sandbox_port)
        finish_interrupted_work(home)  # That of a leftover, which held its lock until now.
        upkeep, *services = _services(home, port, sandbox_port)
        code_server, webserver, sandbox, daemon = services
        stack.callback(stop_all, [upkeep, *services])
        for service in (upkeep, code_server, sandbox):
            service.start()
        if opens_browser:
            open_in_browser(home, sandbox_port)
        # Dagster's users start one by one: two first uses at once would race to make tables.
        while upkeep.process and upkeep.process.poll() is None:
            if stop.wait(0.1):
                return
        if upkeep.process and upkeep.process.returncode:
            say(f"The Dagster UI may be out of date. See {upkeep.log}.")
        upkeep.process = None  # Its id may be another's by the time we stop.
        webserver.start()
        home.backend.keep_fresh(stop, say)
        loaded, is_listening, pause = None, False, 0.0
        while not stop.wait(0.25 if loaded is None else pause):
            for service in services:
                service.keep_alive(say)
            began = time.thread_time()
            current = _read(home)
            pause = max(_LEAST_PAUSE_SECONDS, (time.thread_time() - began) / _SHARE_OF_A_CORE)
            if current == loaded or not _reload(port):
                continue
            if loaded is None:
                daemon.start()
                say(f"The Dagster UI is at http://{LOOPBACK}:{port}")
                say(f"Your pages are at {sandbox_url}")
                say("Ctrl-C stops them.")
            if current.webhooks and not is_listening:
                webhook_port = webhook_port or _free_port(port + 2) or _any_port()
                stack.enter_context(listening(home, webhook_port))
                is_listening = True
            for name in set(current.webhooks) - set(loaded.webhooks if loaded else ()):
                say(f"{name} takes webhooks at http://{LOOPBACK}:{webhook_port}/webhooks/{name}")
            loaded = current


def _free_port(port: int) -> int | None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except (OSError, OverflowError):
            return None
        return int(probe.getsockname()[1])


def _any_port() -> int:
    if (port := _free_port(0)) is None:
        raise UsageError("No port on loopback can be opened. Check this machine's firewall.")
    return port


def _services(home: Home, port: int, sandbox_port: int) -> list[Service]:
    """One code server for both, so that a reload shows new connections to the daemon too."""
    home.backend.prepare_dagster()
    code_port, workspace = _any_port(), home.dagster / "workspace.yaml"
    location = {"host": LOOPBACK, "port": code_port, "location_name": _LOCATION}
    write_file(workspace, json.dumps({"load_from": [{"grpc_server": location}]}).encode())
    code = f"-m pdpp_pipeline.assets.definitions --location-name {_LOCATION}"
    commands = {
        "upkeep": "-m pdpp_pipeline.assets.upkeep",
        "code-server": f"dagster code-server start {code} --host {LOOPBACK} --port {code_port}",
        "webserver": f"dagster-webserver -h {LOOPBACK} -p {port} -w {workspace.name}",
        "sandbox": f"pdpp sandbox --port {sandbox_port} --no-browser",
        "daemon": f"dagster-daemon run -w {workspace.name}",
    }
    env = {PORT_VARIABLE: str(sandbox_port), DAGSTER_PORT_VARIABLE: str(port)}
    env |= home.backend.service_environment()
    return [Service(name, commands[name].split(), home, env) for name in _SERVICES]


def _read(home: Home) -> _Loaded:
    loaded = _Loaded([], [])
    try:
        connections = load_connections(home)
    except UsageError as error:
        connections = {"": error}
    for name, connection in connections.items():
        try:
            if not isinstance(connection, Connection):
                raise connection
            with open_ledger(home, name) as ledger:
                years = {year for facts in stream_facts(ledger).values() for year in facts.by_year}
                known = (
                    set(totals_revisions(ledger)),
                    min(years - {0}, default=0),
                    system_clock().year,
                )
            loaded.settings.append((known, Forgotten.of(home, name).streams, trust_of(connection)))
            loaded.settings.append((name, connection.settings, connection.manifest.document))
            loaded.webhooks.extend([name] if webhook_of(connection) else [])
        except PdppError as error:
            loaded.settings.append(str(error))
    return loaded


def _reload(port: int) -> bool:
    query = f"""mutation {{ reloadRepositoryLocation(repositoryLocationName: "{_LOCATION}") {{
        ... on WorkspaceLocationEntry {{ locationOrLoadError {{ __typename }} }} }} }}"""
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=120)) as client:
            body = json.dumps({"query": query})
            client.request("POST", "/graphql", body, {"Content-Type": "application/json"})
            return b'"RepositoryLocation"' in client.getresponse().read()
    except (OSError, http.client.HTTPException):
        return False
