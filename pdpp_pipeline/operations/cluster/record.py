"""A few texts by name, which a home remembers of its cluster."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from pdpp_pipeline.home.durable import write_file
from pdpp_pipeline.home.versions import decode_versioned

_VERSION = 1


class _Document(msgspec.Struct):
    version: int
    texts: dict[str, str]


@dataclass(frozen=True)
class Record:
    path: Path

    def read(self) -> dict[str, str]:
        if not self.path.exists():
            return {}
        return decode_versioned(self.path.read_bytes(), _Document, _VERSION, self.path).texts

    def write(self, texts: dict[str, str]) -> None:
        if texts != self.read():
            write_file(self.path, msgspec.json.encode(_Document(_VERSION, texts)))
