"""Ways to damage the home of the `scene` fixture behind the product's back."""

import shutil
import sqlite3
from contextlib import closing

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from pdpp_pipeline.store.lake.delta import Table
from pdpp_pipeline.store.traces.store import traces_of


def replace_in(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        assert database.execute(statement).rowcount


def last_trace(home):
    return traces_of(home, "c")[-1]


def live_table(home):
    return Table(home.lake / "c" / "items")


def change_a_value_in_a_trace(home):
    last_trace(home).archive.unlink()
    replace_in(last_trace(home).path, b"second", b"SECOND")


def make_a_trace_differ_from_its_archive(home):
    replace_in(last_trace(home).path, b"second", b"SECOND")


def cut_a_trace_short(home):
    last_trace(home).path.write_bytes(last_trace(home).path.read_bytes()[:-5])


def lose_a_trace(home):
    last_trace(home).path.unlink()
    last_trace(home).archive.unlink()


def spoil_the_only_copy_of_a_trace(home):
    last_trace(home).path.unlink()
    last_trace(home).archive.write_bytes(b"PAR1")


def spoil_the_notes_of_a_run(home):
    last_trace(home).beside("run.json").write_bytes(b"[]")


def change_a_value_in_a_table(home):
    table = live_table(home)
    rows = pq.ParquetFile(table.paths[0]).read()
    column = rows.schema.get_field_index("text")
    pq.write_table(rows.set_column(column, "text", pa.repeat("x", len(rows))), table.paths[0])


def add_a_file_twice(home):
    table = live_table(home)
    copy = msgspec.structs.replace(table.files[0], path=f"{table.files[0].path}.copy.parquet")
    shutil.copy(table.paths[0], table.path / copy.path)
    table.commit(table.delta_schema, [copy], [], None)


def lose_the_last_commit(home):
    max(live_table(home).path.glob("_delta_log/*.json")).unlink()


def lose_the_earlier_versions(home):
    shutil.rmtree(home.lake / "c" / "_versions")


def move_a_cursor(home):
    run_sql(home.ledger, "UPDATE cursors SET document = json_set(document, '$.json', '99')")


def change_a_count(home):
    run_sql(home.ledger, "UPDATE streams SET document = json_set(document, '$.sent', 99)")


def lose_a_run_from_the_ledger(home):
    run_sql(home.ledger, "DELETE FROM runs WHERE sequence = 2")


def spoil_a_blob(home):
    next(home.blobs.glob("??/*")).write_bytes(b"rotten")
