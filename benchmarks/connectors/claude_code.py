"""`python -m benchmarks.connectors.claude_code [MEGABYTES]`: a generated home, 2 GB by default."""

import random
import uuid
from collections.abc import Iterator
from pathlib import Path

import msgspec

from pdpp_pipeline.connectors.kit import Json, iso_from_epoch

from .tool_home import benchmark, texts

USAGE = {
    "input_tokens": 4,
    "cache_creation_input_tokens": 1200,
    "cache_read_input_tokens": 48000,
    "cache_creation": {"ephemeral_5m_input_tokens": 1200, "ephemeral_1h_input_tokens": 0},
    "output_tokens": 180,
    "service_tier": "standard",
}


def turn(rng: random.Random, prose: list[str], outputs: list[str]) -> Iterator[Json]:
    """A prompt, thinking, some tool calls with their results, and a reply. Each line is a row."""

    def assistant(block: Json) -> Json:
        message = {"id": "msg_01", "type": "message", "role": "assistant", "model": "claude"}
        body = {**message, "content": [block], "stop_reason": None, "usage": USAGE}
        return {"type": "assistant", "requestId": "req_01", "message": body}

    yield {"type": "user", "message": {"role": "user", "content": rng.choice(prose)}}
    yield assistant({"type": "thinking", "thinking": rng.choice(prose), "signature": "c2ln" * 150})
    for _ in range(rng.randrange(1, 8)):
        call, output = f"toolu_{rng.getrandbits(96):x}", rng.choice(outputs)
        command = {"command": rng.choice(prose), "description": "Run it"}
        yield assistant({"type": "tool_use", "id": call, "name": "Bash", "input": command})
        result = {"type": "tool_result", "tool_use_id": call, "content": output}
        yield {
            "type": "user",
            "message": {"role": "user", "content": [result]},
            "toolUseResult": {"stdout": output, "stderr": "", "interrupted": False},
        }
    yield assistant({"type": "text", "text": rng.choice(prose)})


def write_home(home: Path, size: int) -> int:
    rng = random.Random(1)
    prose, outputs = texts(rng, 30), texts(rng, 200)
    written = records = 0
    while written < size:
        session, parent = str(uuid.UUID(int=rng.getrandbits(128))), None
        path = home / f"projects/-home-ada-app{rng.randrange(20)}/{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        common = {"isSidechain": False, "userType": "external", "cwd": "/home/ada/app"}
        common |= {"sessionId": session, "version": "2.1.120", "gitBranch": "main"}
        records += 1
        with path.open("wb") as out:
            for _ in range(rng.randrange(1, 80)):
                for line in turn(rng, prose, outputs):
                    own = str(uuid.UUID(int=rng.getrandbits(128)))
                    stamp = {"uuid": own, "timestamp": iso_from_epoch(1.76e9 + records * 7.25)}
                    whole = {"parentUuid": parent, **common, **line, **stamp}
                    written += out.write(msgspec.json.encode(whole) + b"\n")
                    records, parent = records + 1, own
    return records


if __name__ == "__main__":
    benchmark("claude_code", write_home, bare_limit=4)
