"""The embedding model that the owner chose. The home has its own copy, under `models/`."""

from contextlib import suppress
from pathlib import Path

import msgspec

from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import write_file

MODEL_VERSION = 1
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"


class Model(msgspec.Struct, frozen=True, kw_only=True):
    name: str  # On Hugging Face, or the folder that it came from.
    id: str  # A digest of all that its vectors depend on.
    weights: str  # The name of its ONNX file.
    pools_first_token: bool = False  # Otherwise, the mean of all tokens.
    query_prefix: str = ""
    passage_prefix: str = ""
    most_tokens: int = 256
    version: int = MODEL_VERSION

    def folder(self, home: Home) -> Path:
        return home.root / "models" / self.id


def chosen_model(home: Home) -> Model | None:
    """None before the first `pdpp index`, which also replaces a choice that cannot be read."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        model = msgspec.json.decode(_choice(home).read_bytes(), type=Model)
        if model.version == MODEL_VERSION:
            return model
    return None


def choose_model(home: Home, model: Model) -> None:
    write_file(_choice(home), msgspec.json.encode(model))


def _choice(home: Home) -> Path:
    return home.root / "models" / "chosen.json"
