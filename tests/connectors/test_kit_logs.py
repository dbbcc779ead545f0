import io
import json

import pytest

from pdpp_pipeline.connectors.kit import json_lines
from pdpp_pipeline.connectors.kit.markdown import parse_markdown
from tests.connectors.harness import write


def test_a_line_over_the_limit_is_stepped_over():
    huge = b"x" * (json_lines.LINE_LIMIT + 500_000)
    file = io.BytesIO(b"a\xe2\x80\xa8\r\x0c\n" + huge + b"\nb\nc")
    lines = [line for batch in json_lines.line_batches(file) for line in batch]
    assert lines == [b"a\xe2\x80\xa8\r\x0c\n", json_lines.TOO_LONG, b"b\n", b"c"]


@pytest.mark.parametrize(
    ("text", "front_matter", "body"),
    [
        ("---\nv: 1.10\ntools: [a, no]\n---\nB", {"v": "1.10", "tools": ["a", "no"]}, "B"),
        ("---\nhint: [a] [b]\nd: >\n  x\n  y\n---\nB", {"hint": "[a] [b]", "d": "x y"}, "B"),
        ("---\na: &loop [*loop]\n---", {"a": "&loop [*loop]"}, ""),
        ("---\n---\nB", None, "B"),
        ("---\nJust prose.\n---\nB", None, "---\nJust prose.\n---\nB"),
        ("---\nname: unclosed\n", None, "---\nname: unclosed\n"),
    ],
)
def test_front_matter(text, front_matter, body):
    assert parse_markdown(text) == (front_matter, body)


def test_any_kept_source_that_grew_costs_only_its_new_bytes(connect, tmp_path):
    chat = {"id": "c", "title": "T", "create_time": 1, "update_time": 2, "mapping": {}}
    first, added = json.dumps([chat]).encode(), b"\n\n"
    folder = write(tmp_path / "export", {"conversations.json": first})
    gpt = connect("chatgpt", path=folder, keep_sources=True)
    gpt.sync()
    write(folder, {"conversations.json": first + added})
    gpt.sync()
    assert list(gpt.blob_server.blobs.values()) == [first, added]
    (folder / "conversations.json").unlink()
    assert gpt.sync(full=True).sent == {"conversations": 1}
