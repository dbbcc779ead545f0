import gzip
import io
import json
import lzma
import random
import sys
import zipfile

import pytest
import zstandard

from pdpp_pipeline.connectors.kit import InputError, Limits, decode_text, json_items, walk
from tests.connectors.harness import tar_bytes, write, zip_bytes

NOISE = random.Random(1).randbytes(100_000)


def read_all(tmp_path, content, **options):
    write(tmp_path, {"in": content})
    return {entry.name: entry.read() for entry in walk(tmp_path / "in", **options)}


def test_nested_archives_are_recognised_by_content(tmp_path):
    frames = zstandard.compress(b"one ") + zstandard.compress(b"two")
    inner = zip_bytes({"a\\b.txt": "b", "__MACOSX/a/._b.txt": "x", "._c": "x", "log.zst": frames})
    outer = tar_bytes({"./deep/inner.dat": inner, "c.xz": lzma.compress(b"c"), "../../up": "u"})
    assert read_all(tmp_path, outer) == {
        "in/deep/inner.dat/a/b.txt": b"b",
        "in/deep/inner.dat/log.zst": b"one two",
        "in/c.xz": b"c",
        "in/../../up": b"u",
    }
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_zip_names_in_unflagged_utf8_come_out_composed(tmp_path):
    packed = zip_bytes({"cafeXX": "x"}).replace(b"cafeXX", "cafe\u0301".encode())
    assert list(read_all(tmp_path, packed)) == ["in/caf\u00e9"]


@pytest.mark.parametrize(
    "whole",
    [
        zip_bytes({"a": NOISE}),
        zip_bytes({"a.zip": zip_bytes({"b": NOISE}), "c": "c"}, zipfile.ZIP_STORED),
        tar_bytes({"a": NOISE, "b": NOISE}),
        gzip.compress(NOISE),
        zstandard.compress(NOISE),
        lzma.compress(NOISE),
    ],
    ids=["zip", "zip-in-zip", "tgz", "gz", "zst", "xz"],
)
def test_an_archive_cut_anywhere_is_an_error(tmp_path, whole):
    for length in (600, len(whole) // 2, len(whole) - 30, len(whole) - 1):
        with pytest.raises(InputError) as caught:
            read_all(tmp_path, whole[:length])
        assert caught.value.code == "cut_off_input"


@pytest.mark.parametrize("length", [700, 1024, 1100])
def test_a_plain_tar_cut_in_or_between_members_is_an_error(tmp_path, length):
    with pytest.raises(InputError, match="cut off"):
        read_all(tmp_path, tar_bytes({"a": "a" * 400, "b": "b"}, "")[:length])


def test_a_bad_checksum_names_its_member_and_the_walk_goes_on(tmp_path):
    packed = zip_bytes({"a": "payload", "b": "fine"}, zipfile.ZIP_STORED)
    errors = []
    found = read_all(tmp_path, packed.replace(b"payload", b"pAyload"), on_error=errors.append)
    assert found == {"in/b": b"fine"}
    assert [(e.code, e.place) for e in errors] == [("damaged_archive", "in/a")]
    assert "CRC" in errors[0].message


def test_an_encrypted_zip_is_named_as_such(tmp_path):
    packed = bytearray(zip_bytes({"a": "a"}))
    packed[packed.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(InputError, match="password"):
        read_all(tmp_path, bytes(packed))


@pytest.mark.parametrize(
    "limits",
    [
        Limits(depth=1),
        Limits(members=2),
        Limits(free_bytes=0, expansion=10),
        Limits(whole_read_bytes=1000),
    ],
)
def test_limits_refuse_by_name(tmp_path, limits):
    packed = zip_bytes({"inner.zip": zip_bytes({"a": bytes(500_000), "b": "b"})})
    assert len(read_all(tmp_path, packed)) == 2
    with pytest.raises(InputError, match="limit") as caught:
        read_all(tmp_path, packed, limits=limits)
    assert caught.value.code == "input_too_large"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_is_read_as_it_was_saved(tmp_path, encoding):
    text = "Date,Café,€5\r\n" * 9000
    write(tmp_path, {"in": text.encode(encoding)})
    assert decode_text(text.encode(encoding)) == text
    assert [entry.text().read() for entry in walk(tmp_path / "in")] == [text]


def random_value(rng, depth=0):
    if depth < 3 and rng.random() < 0.4:
        items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
        return items if rng.random() < 0.5 else {f"k{n}": item for n, item in enumerate(items)}
    text = "".join(rng.choices('ab"\\],\u2028\U0001f327\0 ', k=rng.randrange(40)))
    return rng.choice([None, False, -1.5e-7, 10**30, text, "\ud83d"])


@pytest.mark.parametrize("seed", range(4))
def test_streamed_items_equal_a_whole_parse_and_every_cut_is_noticed(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(sys.modules[json_items.__module__], "_CHUNK_CHARS", rng.randrange(1, 30))
    items = [random_value(rng) for _ in range(15)]
    document = {"before": [1], "list": items, "after": {}} if seed % 2 else items
    text = json.dumps(document, indent=rng.choice([None, 1]))

    def parse(part):
        return [item.value for item in json_items(io.StringIO(part), "f", under="list")]

    assert parse(text) == items
    for length in range(len(text)):
        with pytest.raises(InputError) as caught:
            parse(text[:length])
        in_bare_number = text[:length].endswith(("1.", "5e", "5e-"))  # `[1.` is also invalid.
        assert caught.value.code == "cut_off_input" or in_bare_number


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (
            '[{}, {"a": nope, "private words and more": 1}]',
            "invalid_json",
            "item 2, at character 12",
        ),
        ("[1, 2,]", "invalid_json", "item 3"),
        ("[1] [2]", "invalid_json", "more text"),
        ("[" * 100_000, "invalid_json", "too deeply"),
        ("<html>", "wrong_input", "not a JSON list"),
        ("", "cut_off_input", "first character"),
    ],
    ids=range(6),
)
def test_bad_json_is_placed_and_not_quoted(text, code, words):
    with pytest.raises(InputError, match=words) as caught:
        list(json_items(io.StringIO(text), "f"))
    assert caught.value.code == code and "private" not in caught.value.message
