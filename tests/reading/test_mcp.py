"""The MCP server, through the official client, and the confinement of its SQL."""

import asyncio
import json
import os

import duckdb
import pytest
from mcp import Client, StdioServerParameters

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.reading.confined_sql import confined_database, run_select
from pdpp_pipeline.reading.scope import Scope
from tests.support import PDPP, delete, record, stream


@pytest.fixture
def scope(bench):
    items = stream(when="at", query={"search": {"lexical_fields": ["text"]}})
    bench.add(items, stream("empty"), name="shown").send(
        record("a", text="café one", at="2020-01-01T00:00:00Z"),
        record("b", text="two", extra=1),
        record("gone", text="café"),
        delete("gone"),
    )
    bench.add(items, name="private").send(record("p", text="café withheld"))
    return Scope(bench.home, ("shown",))


def test_an_agent_reads_the_named_connection_and_no_other(bench, scope):
    arguments = [*PDPP[1:], "mcp", "shown", "--home", str(bench.home.root)]
    server = StdioServerParameters(command=PDPP[0], args=arguments, env=dict(os.environ))

    async def converse():
        async with Client(server, read_timeout_seconds=300) as client:

            async def call(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                (content,) = result.content
                assert result.is_error == fails and "withheld" not in content.text, content.text
                return content.text if fails else json.loads(content.text)

            tools = (await client.list_tools()).tools
            assert len(tools) == 6
            assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
            assert {s["connection"] for s in await call("list_streams")} == {"shown"}
            assert (await call("get_schema", stream="shown.items"))["rows"] == 2
            first = await call("read_records", stream="shown.items", limit=1)
            rest = await call("read_records", stream="shown.items", cursor=first["next_cursor"])
            assert [row["id"] for row in first["data"] + rest["data"]] == ["b", "a"]
            found = await call("read_records", stream="shown.items", filters=["_key=a"])
            assert found["data"] == rest["data"]
            assert len((await call("read_changes", stream="shown.items"))["data"]) == 3
            assert [hit["key"] for hit in await call("search", text="CAFE")] == ["a"]
            asked = {"text": "cafes or two", "mode": "meaning", "since": "2020"}
            hits, coverage = (await client.call_tool("search", asked)).content
            assert [hit["time"] for hit in json.loads(hits.text)] == ["2020-01-01T00:00:00Z"]
            assert "pdpp index" in coverage.text
            counted = await call("sql", query="SELECT count(*) AS n FROM shown.items")
            assert counted == {"data": [{"n": 2}], "truncated": False}
            for tool in ("get_schema", "read_records", "read_changes"):
                assert "no connection" in await call(tool, True, stream="private.items")
            await call("search", True, text="cafe", within=["private"])
            await call("sql", True, query="FROM private.items")
            assert "private" not in await call("get_schema", True, stream="privat.items")

    asyncio.run(converse())


def test_sql_answers_ordinary_questions_within_bounds(scope):
    streams = scope.streams()
    answers = {
        "SELECT id FROM shown.items WHERE \"at\" >= '2020-01-01' AND text LIKE 'c%'": ["a"],
        "SELECT _rescued ->> 'extra' FROM shown.items WHERE id = 'b'": ["1"],
        "WITH t AS (FROM shown.items) SELECT count(*) FROM t, shown.items, unnest([1, 2])": [8],
        "SELECT id FROM shown.empty UNION SELECT 'x'": ["x"],
        "WITH RECURSIVE t(n) AS (SELECT 1 UNION SELECT n + 1 FROM t WHERE n < 2) FROM t": [1, 2],
        "SELECT id, 'é;' AS id FROM shown.items ORDER BY 1 DESC; -- Why not;": ["b", "a"],
        "DESCRIBE SELECT id FROM shown.items": ["id"],
    }
    for query, expected in answers.items():
        assert [next(iter(r.values())) for r in run_select(streams, query)["data"]] == expected
    long = run_select(streams, "FROM range(1000000000000)")
    assert (len(long["data"]), long["truncated"]) == (1000, True)
    with pytest.raises(UsageError, match="stopped after"):
        run_select(streams, "SELECT sum(hash(range)) FROM range(1000000000000)", seconds=0.2)
    with pytest.raises(UsageError, match="syntax error"):
        run_select(streams, "SELEC 1")


def test_sql_reaches_no_file_and_writes_nothing(bench, scope, tmp_path):
    (outside := tmp_path / "outside.csv").write_text("withheld\n1\n")
    own, other = (
        next((bench.home.lake / n / "items").rglob("*.parquet")) for n in ("shown", "private")
    )
    streams = scope.streams()

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    on_files = [
        f"FROM '{outside}'",
        f"FROM '{other}'",
        f"SELECT (SELECT content FROM read_text('{outside}'))",
        f"FROM glob('{tmp_path}/*')",
        f"COPY (SELECT 1) TO '{own}'",
        f"ATTACH '{tmp_path}/new.db'",
        "SET enable_external_access = true",
    ]
    others = [
        "SELECT 1; DROP VIEW shown.items",
        "CREATE TABLE t AS SELECT 1",
        "FROM duckdb_settings()",
        "FROM query('SELECT 1')",
        "FROM shown._trace",
        "FROM shown.items__versions",
        "",
    ]
    for query in on_files + others:
        with pytest.raises(UsageError):
            run_select(streams, query)
    with confined_database(streams) as database:  # Also without the look at the statement.
        for query in on_files:
            with pytest.raises(duckdb.Error):
                database.execute(query)
        # This one setting rules out files, the network and extensions alike.
        setting = "SELECT current_setting('enable_external_access')"
        assert database.sql(setting).fetchall() == [(False,)]
    assert files() == before
