"""`pdpp new`: a bundle that works as it is, to be changed a step at a time."""

import json
from pathlib import Path
from string import Template
from typing import Literal

from pdpp_pipeline.authoring.drafting import MADE_UP_KEY, Draft, Field, draft_stream, plain_name
from pdpp_pipeline.authoring.samples import Sample, read_sample
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import BUILT_IN
from pdpp_pipeline.protocol.schemas import Json

Kind = Literal["file", "api", "browser"]
FIXTURE_RECORDS = 12
DRAFT_FILE = "drafted-stream.json"
UNRECOGNISED = "unrecognised"
_TEMPLATES = Path(__file__).with_name("templates")


def scaffold(
    folder: Path, kind: Kind, sample_path: Path | None, stream: str, key_columns: list[str]
) -> Draft | None:
    """Write the bundle, all but its golden output. Returns what was drafted, if anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder. Choose another.")
    if plain_name(stream, "s") != stream:
        raise UsageError("Write --stream in lower case, with letters, digits and underscores.")
    if stream == UNRECOGNISED:
        raise UsageError(
            f"Every bundle has its own stream {UNRECOGNISED}. Choose another --stream."
        )
    key = plain_name(folder.resolve().name, "source")
    words = {"key": key, "KEY": key.upper(), "title": key.replace("_", " ").capitalize()}
    files = {
        path.relative_to(_TEMPLATES / kind).as_posix().removesuffix(".tmpl"): _filled(path, words)
        for path in sorted((_TEMPLATES / kind).rglob("*.tmpl"))
    }
    guide = words | {"steps": files.pop("steps.md").strip()}
    files["AGENTS.md"] = _filled(_TEMPLATES / "AGENTS.md.tmpl", guide)
    draft = None
    if sample_path or kind == "file":
        sample = read_sample(sample_path or _TEMPLATES / "example.csv")
        draft = draft_stream(sample, stream, key_columns)
        if kind == "file":
            files |= _file_reader(files, sample, draft, is_invented=sample_path is None)
        else:
            files[DRAFT_FILE] = _pretty(draft.declaration())
    files |= _with_unrecognised_stream(files)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", newline="")
    return draft


def _filled(path: Path, words: dict[str, str]) -> str:
    return Template(path.read_text("utf-8")).safe_substitute(words)


def _pretty(document: Json) -> str:
    return json.dumps(document, indent=2) + "\n"


def _with_unrecognised_stream(files: dict[str, str]) -> dict[str, str]:
    manifest, description = json.loads(files["manifest.json"]), json.loads(files["bundle.json"])
    manifest["streams"].append(json.loads((BUILT_IN / "kit" / "unrecognised.json").read_bytes()))
    description["streams"][UNRECOGNISED] = {
        "keys": "derived",
        "key_rule": "A hash of the part's path, record and value.",
        "deletes": "sent",
    }
    return {"manifest.json": _pretty(manifest), "bundle.json": _pretty(description)}


def _file_reader(
    files: dict[str, str], sample: Sample, draft: Draft, is_invented: bool
) -> dict[str, str]:
    manifest, description = json.loads(files["manifest.json"]), json.loads(files["bundle.json"])
    manifest["streams"] = [draft.declaration()]
    description["provenance"]["evidence"] = "invented" if is_invented else "recorded"
    columns = " and ".join(field.column for field in draft.key)
    description["streams"][draft.stream] = {
        "keys": "source" if draft.key else "derived",
        "key_rule": f"The source's {columns}."
        if draft.key
        else "A hash of the fields in HASHED, and a count of repeats. An edit makes a new key.",
        "deletes": "sent",
        "deletes_only_with": "delete_absent",
    }
    words = {
        "stream": json.dumps(draft.stream),
        "made_up_key": "None" if draft.key else json.dumps(MADE_UP_KEY),
        "hashed": json.dumps([] if draft.key else [field.name for field in draft.fields]),
        "suffix": json.dumps(sample.suffix),
        "delimiter": json.dumps(sample.delimiter),
        "under": "None" if sample.under is None else json.dumps(sample.under),
        "fields": "\n".join(_mapping(field, sample) for field in draft.fields),
    }
    before, after = _before_and_after(sample, draft)
    return {
        "manifest.json": _pretty(manifest),
        "bundle.json": _pretty(description),
        "layout.py": Template(files["layout.py"]).safe_substitute(words),
        f"fixtures/before/export/records{sample.suffix}": sample.encoded(before),
        f"fixtures/after/export/records{sample.suffix}": sample.encoded(after),
    }


def _mapping(field: Field, sample: Sample) -> str:
    converters = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}
    converter = converters[field.types[0]] if sample.suffix == ".csv" else "as_is"
    return f"    {json.dumps(field.name)}: ({_literal(field.column)}, cells.{converter}),"


def _literal(text: str) -> str:
    return json.dumps(text) if text.isascii() else ascii(text)


def _before_and_after(sample: Sample, draft: Draft) -> tuple[list[Json], list[Json]]:
    """As far as there are records for it: one is added, one removed and one edited."""
    items = sample.items[:FIXTURE_RECORDS]
    before, after = items[:-1] or items, items[1:] if len(items) > 2 else list(items)
    editable = (f.column for f in draft.fields if f.is_words and f not in draft.key)
    if column := next((column for column in editable if after[0].get(column)), None):
        after[0] = after[0] | {column: f"{after[0][column]} (edited)"}
    return before, after
