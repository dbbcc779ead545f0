"""Keeping every machine's pdpp.toml alike, but for its [cluster] table.

Each connection's table, and each key of the home, is merged on its own against what this machine
last saw of it.
"""

import json
import sys
import tomllib
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.settings.file import config_lock, read_text
from pdpp_pipeline.operations.cluster import schema
from pdpp_pipeline.operations.cluster.database import put
from pdpp_pipeline.operations.cluster.membership import Cluster
from pdpp_pipeline.operations.cluster.record import Record
from pdpp_pipeline.operations.cluster.shared_manifests import exchange_manifests

_CONNECTION = "connections."
_OWN_KEYS = ("version", "cluster", "connections")
_GO_WITH_A_CONNECTION = (schema.secrets, schema.manifests, schema.deliveries, schema.refusals)


def exchange_settings(cluster: Cluster, removed: Collection[str] | None = None) -> None:
    """`removed` comes with a command's edit, and names the connections that it took out.

    What is deleted by hand comes back, so that a file that is written anew wipes nothing.
    """
    home = cluster.home
    with config_lock(home):
        try:
            here = _parts(tomllib.loads(text := read_text(home)))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{home.config} is not TOML: {error}. Correct it.") from None
        seen = (record := Record(home.seen / "settings.json")).read()
        edited = {n: v for n, v in here.items() if not _same(v, _value(seen.get(n)))}
        with cluster.transaction() as sql:
            shared, refused = _merge(sql, edited, seen, removed or ())
        wanted = {name: _value(toml) for name, toml in shared.items()}
        if refused:
            write_file(home.cluster / "refused.toml", text.encode())
        if differing := [n for n in here | wanted if not _same(here.get(n), wanted.get(n))]:
            _rewrite(home, text, {name: wanted.get(name) for name in sorted(differing)})
        record.write(shared)
        exchange_manifests(cluster)
    if refused:
        problem = (
            f"Another machine changed {', '.join(refused)} first, and {home.config} now has that."
            f" Make your change again; your text is in {home.cluster / 'refused.toml'}."
        )
        if removed is not None:
            raise UsageError(problem)
        print(problem, file=sys.stderr)
    else:
        _drop_refused_text(home, wanted.keys())


def _merge(
    sql: sa.Connection, edited: dict[str, Any], seen: dict[str, str], removed: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """Returns the cluster's settings afterwards, and the names of the edits that came too late."""
    table = schema.settings
    if edited or removed:
        sql.execute(sa.select(schema.identity.c.version).with_for_update())
    shared = {row.name: row.toml for row in sql.execute(sa.select(table))}
    news = {n: value for n, value in edited.items() if not _same(value, _value(shared.get(n)))}
    refused = sorted(name for name in news if shared.get(name) != seen.get(name))
    taken = {name: _toml(value) for name, value in news.items() if name not in refused}
    put(sql, table, [{"name": name, "toml": toml} for name, toml in taken.items()])
    for name in removed:
        shared.pop(_CONNECTION + name, None)
        sql.execute(table.delete().where(table.c.name == _CONNECTION + name))
        for other in _GO_WITH_A_CONNECTION:
            sql.execute(other.delete().where(other.c.connection == name))
    return shared | taken, refused


def _parts(document: dict[str, Any]) -> dict[str, Any]:
    connections = document.get("connections")
    tables = connections.items() if isinstance(connections, dict) else ()
    own = {key: value for key, value in document.items() if key not in _OWN_KEYS}
    return own | {_CONNECTION + name: table for name, table in tables}


def _rewrite(home: Home, text: str, changes: dict[str, Any]) -> None:
    import tomlkit

    document: Any = tomlkit.parse(text)
    for name, value in changes.items():
        is_connection = name.startswith(_CONNECTION)
        if is_connection and "connections" not in document:
            document["connections"] = tomlkit.table(is_super_table=True)
        parent = document["connections"] if is_connection else document
        if value is None:
            del parent[name.removeprefix(_CONNECTION)]
        else:
            parent[name.removeprefix(_CONNECTION)] = value
    write_file(home.config.resolve(), tomlkit.dumps(document).encode())


def _drop_refused_text(home: Home, names: Collection[str]) -> None:
    """Once it has a connection that is gone, since that one was forgotten."""
    path = home.cluster / "refused.toml"
    if path.exists() and _parts(tomllib.loads(path.read_text())).keys() - set(names):
        path.unlink()


def _same(one: Any, other: Any) -> bool:
    """In Python true equals 1, and nan does not equal itself."""
    first, second = (json.dumps(value, sort_keys=True, default=repr) for value in (one, other))
    return first == second


def _toml(value: Any) -> str:
    import tomlkit

    return tomlkit.dumps({"value": value})


def _value(toml: str | None) -> Any:
    return None if toml is None else tomllib.loads(toml)["value"]
