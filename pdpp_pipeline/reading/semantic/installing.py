"""Getting a model from Hugging Face or a folder. Only `pdpp index` does it."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.durable import move_into_place, remove_folder, sync_path
from pdpp_pipeline.reading.index import Inform
from pdpp_pipeline.reading.semantic.embedder import Embedder, UnusableModel
from pdpp_pipeline.reading.semantic.model import (
    DEFAULT_MODEL,
    TOKENIZER,
    Model,
    choose_model,
    chosen_model,
)

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
# Where sentence-transformers says how a model is to be used.
_POOLING, _PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
_LENGTH = "sentence_bert_config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def ready_embedder(home: Home, name: str | None, inform: Inform) -> Embedder:
    """For the named model, else the one chosen before, else the default. Call it under the lock."""
    chosen = chosen_model(home)
    if chosen and (name is None or (name == chosen.name and not Path(name).is_dir())):
        with suppress(UnusableModel):  # Then it is installed again.
            return Embedder(chosen, chosen.folder(home))
    name = name or (chosen.name if chosen else DEFAULT_MODEL)
    if (source := Path(name).expanduser()).is_dir():
        name = str(source.resolve())
    elif _HUB_NAME.fullmatch(name):
        inform(f"Fetching the model {name} from Hugging Face. None of your data is sent.")
        source = _download(name)
    else:
        raise UsageError(
            f"{name!r} is no folder, and no name on Hugging Face such as {DEFAULT_MODEL}."
            " Give one of them with --model."
        )
    model, files = _described(name, source)
    draft = home.root / "models" / ".draft"
    draft.parent.mkdir(mode=0o700, exist_ok=True)
    remove_folder(draft)
    draft.mkdir()
    try:
        for file in files:
            sync_path(Path(shutil.copyfile(file, draft / file.name)))
        Embedder(model, draft).embed_query("Does it work?")
        remove_folder(model.folder(home))
        move_into_place(draft, model.folder(home))
    finally:
        remove_folder(draft)
    choose_model(home, model)
    return Embedder(model, model.folder(home))


def _download(name: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # It is read on import.
    from huggingface_hub import snapshot_download

    for weights in _WEIGHTS:
        wanted = [f"{weights}*", TOKENIZER, _POOLING, _PROMPTS, _LENGTH]
        try:
            folder = Path(snapshot_download(name, allow_patterns=wanted))
        except Exception as error:  # Its errors, and its HTTP client's, have no common base.
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise PdppError(
                f"The model {name} cannot be fetched from Hugging Face: {cause}. Check the name"
                " and the network, or give a folder that holds it with --model."
            ) from None
        if (folder / weights).is_file():
            break
    return folder


def _described(name: str, folder: Path) -> tuple[Model, list[Path]]:
    """With the files that it needs."""
    weights = next((folder / each for each in _WEIGHTS if (folder / each).is_file()), None)
    if weights is None or not (folder / TOKENIZER).is_file():
        raise UsageError(
            f"{name} has no {TOKENIZER if weights else 'model.onnx'}. Choose a sentence-embedding"
            f" model that has ONNX weights and a {TOKENIZER}, such as {DEFAULT_MODEL}."
        )
    files = [*sorted(weights.parent.glob(f"{weights.name}*")), folder / TOKENIZER]
    prompts = _settings(folder / _PROMPTS).get("prompts") or {}
    usage: dict[str, Any] = {
        "pools_first_token": bool(_settings(folder / _POOLING).get("pooling_mode_cls_token")),
        "query_prefix": prompts.get("query") or "",
        "passage_prefix": prompts.get("document") or prompts.get("passage") or "",
        "most_tokens": _settings(folder / _LENGTH).get("max_seq_length") or 256,
    }
    digest = hashlib.sha256(msgspec.json.encode(usage))
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return Model(name=name, id=digest.hexdigest()[:16], weights=weights.name, **usage), files


def _settings(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Any]) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} cannot be read: {error}. Correct it, or remove it.") from None
