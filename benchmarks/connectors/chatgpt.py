"""`python -m benchmarks.connectors.chatgpt [MEGABYTES]`: a generated export, 500 MB by default."""

import json
import random
import sys
import uuid
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ..prose import Prose
from .measure import MB, Measured, first_and_second_run, within


def conversation(rng: random.Random, prose: Prose, number: int) -> dict[str, object]:
    began = 1_680_000_000 + number * 600.25
    ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(rng.randrange(3, 40))]
    mapping = {}
    for position, node in enumerate(ids):
        message = {
            "id": node,
            "author": {"role": "user" if position % 2 else "assistant", "metadata": {}},
            "create_time": began + position,
            "content": {"content_type": "text", "parts": [prose.text(5, 250)]},
            "status": "finished_successfully",
            "end_turn": True,
            "recipient": "all",
            "metadata": {"model_slug": "gpt-4o", "finish_details": {"type": "stop"}},
        }
        mapping[node] = {
            "id": node,
            "message": message if position else None,
            "parent": ids[position - 1] if position else None,
            "children": ids[position + 1 : position + 2],
        }
    times = {"create_time": began, "update_time": began + len(ids)}
    return {"id": ids[0], "title": "A chat", **times, "mapping": mapping, "current_node": ids[-1]}


def write_export(path: Path, size: int) -> int:
    """A conversations.json of about `size` bytes, zipped if `path` says so. Counts its records."""
    rng = random.Random(1)
    prose, written, records, number = Prose(rng), 0, 0, 0
    with ExitStack() as stack:
        if path.suffix == ".zip":
            archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
            member = stack.enter_context(archive).open("conversations.json", "w", force_zip64=True)
        out = stack.enter_context(member if path.suffix == ".zip" else path.open("wb"))
        while written < size:
            item = conversation(rng, prose, number)
            written += out.write((", " if number else "[").encode() + json.dumps(item).encode())
            assert isinstance(item["mapping"], dict)
            records += len(item["mapping"])  # The root node stands for the conversation's record.
            number += 1
        out.write(b"]")
    return records


def runs(size: int) -> tuple[Measured, Measured]:
    write = partial(write_export, size=size)
    return first_and_second_run("chatgpt", "export.zip", write, f"{size // MB:5} MB")


def main() -> None:
    size = int(sys.argv[1] if len(sys.argv) > 1 else 500) * MB
    small, _ = runs(size // 5)
    large, unchanged = runs(size)
    results = [
        within("peak memory over the export's size", large.peak_bytes / size, 0.5),
        within("peak memory for 5 times the input", large.peak_bytes / small.peak_bytes, 1.5),
        within("CPU for 5 times the input", large.cpu_seconds / small.cpu_seconds, 6.5),
        within("CPU unchanged over first", unchanged.cpu_seconds / large.cpu_seconds, 0.05),
    ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
