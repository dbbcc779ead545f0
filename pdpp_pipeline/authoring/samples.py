"""Sample records: read from the owner's file, and written again as fixtures in the same format."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path

from pdpp_pipeline.connectors.kit import decode_text
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.protocol.schemas import Json

_DELIMITERS = ",;\t|"
_EXPECTED = "Give a CSV with a header, a JSON array of objects, or JSON lines."


@dataclass(frozen=True)
class Sample:
    items: list[Json]
    suffix: str  # .csv, .json or .jsonl
    delimiter: str = ","
    under: str | None = None  # The key of the array, in JSON that wraps it in an object.

    def encoded(self, items: list[Json]) -> str:
        if self.suffix == ".jsonl":
            return "".join(f"{json.dumps(item)}\n" for item in items)
        if self.suffix == ".json":
            return json.dumps(items if self.under is None else {self.under: items}, indent=2) + "\n"
        text = io.StringIO()
        columns = list(self.items[0])
        writer = csv.DictWriter(text, columns, delimiter=self.delimiter, lineterminator="\n")
        writer.writeheader()
        writer.writerows(items)
        return text.getvalue()


def read_sample(path: Path) -> Sample:
    try:
        text = decode_text(path.read_bytes())
        sample = _json(text) if text.lstrip()[:1] in ("[", "{") else _table(text)
    except OSError as error:
        raise UsageError(f"Cannot read the sample {path}: {error.strerror}. {_EXPECTED}") from None
    except (ValueError, RecursionError, csv.Error) as error:
        raise UsageError(f"The sample {path} cannot be read: {error}. {_EXPECTED}") from None
    if not sample.items or not all(isinstance(item, dict) and item for item in sample.items):
        raise UsageError(f"The sample {path} holds no list of records. {_EXPECTED}")
    return sample


def _json(text: str) -> Sample:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return Sample([json.loads(line) for line in text.split("\n") if line.strip()], ".jsonl")
    if isinstance(document, list):
        return Sample(document, ".json")
    lists = {k: v for k, v in document.items() if v and type(v) is list and type(v[0]) is dict}
    if lists:
        under = max(lists, key=lambda key: len(lists[key]))
        return Sample(lists[under], ".json", under=under)
    return Sample([document], ".jsonl")


def _table(text: str) -> Sample:
    if "\0" in text:
        raise ValueError("it is not text")
    delimiter = max(_DELIMITERS, key=text.partition("\n")[0].count)
    reader = csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    columns = reader.fieldnames or []
    if len(set(columns)) < len(columns):
        raise ValueError("two columns have one heading")
    items = []
    for item in reader:
        if None in item or None in item.values():
            raise ValueError(f"line {reader.line_num} has not as many cells as the header")
        items.append(item)
    return Sample(items, ".csv", delimiter)
