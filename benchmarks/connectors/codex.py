"""`python -m benchmarks.connectors.codex [MEGABYTES]`: a generated home, 2 GB by default."""

import random
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from pdpp_pipeline.connectors.kit import Json, iso_from_epoch

from .tool_home import benchmark, texts

TOKENS = {"input_tokens": 48000, "cached_input_tokens": 40000, "output_tokens": 180}


def turn(rng: random.Random, prose: list[str], outputs: list[str]) -> Iterator[tuple[str, Json]]:
    def message(role: str, event: str) -> Iterator[tuple[str, Json]]:
        text = rng.choice(prose)
        content = [{"type": "input_text", "text": text}]
        yield "response_item", {"type": "message", "role": role, "content": content}
        yield "event_msg", {"type": event, "message": text}

    yield "turn_context", {"cwd": "/home/ada/app", "model": "gpt-5-codex"}
    yield from message("user", "user_message")
    for _ in range(rng.randrange(1, 8)):
        call = {"call_id": f"call_{rng.getrandbits(96):x}"}
        command = {"name": "exec_command", "arguments": rng.choice(prose)}
        output = {"output": rng.choice(outputs)}
        yield "response_item", {"type": "reasoning", "encrypted_content": "b3Bh" * 300}
        yield "response_item", {"type": "function_call", **command, **call}
        yield "response_item", {"type": "function_call_output", **call, **output}
        yield "event_msg", {"type": "token_count", "info": {"total": TOKENS, "last": TOKENS}}
    yield from message("assistant", "agent_message")


def write_home(home: Path, size: int) -> int:
    rng = random.Random(1)
    prose, outputs = texts(rng, 30), texts(rng, 200)
    written, records, threads = 0, 0, []
    while written < size:
        session, began = str(uuid.UUID(int=rng.getrandbits(128))), 1_760_000_000 + records
        path = home / f"sessions/2026/01/{len(threads) % 28 + 1:02}/rollout-2026-{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        threads.append((session, began, began + 60, "A thread"))
        lines: list[tuple[str, Json]] = [("session_meta", {"id": session, "cwd": "/home/ada/app"})]
        for _ in range(rng.randrange(1, 80)):
            lines += turn(rng, prose, outputs)
        records += 1 + sum(item.get("type") in ("message", "function_call") for _, item in lines)
        with path.open("wb") as out:
            for ordinal, (kind, payload) in enumerate(lines):
                stamp = {"timestamp": iso_from_epoch(began + ordinal), "ordinal": ordinal}
                line = msgspec.json.encode({**stamp, "type": kind, "payload": payload})
                written += out.write(line + b"\n")
    with closing(sqlite3.connect(home / "state_5.sqlite")) as db, db:
        db.execute("CREATE TABLE threads (id, created_at, updated_at, title)")
        db.executemany("INSERT INTO threads VALUES (?, ?, ?, ?)", threads)
    return records


if __name__ == "__main__":
    benchmark("codex", write_home)
