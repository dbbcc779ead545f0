"""Recall at 10 of the search by meaning, beside BM25, the vectors alone, and their rank fusion.

python -m benchmarks.search_quality LOCOMO [--speakers] [--keep DIR] [--model NAME|DIR]

LOCOMO is `locomo10.json`, or a folder with a JSON file for each conversation, from
https://github.com/snap-research/locomo. The conversations, the questions and the labels of which
messages answer them are the work of its authors: Maharana, Lee, Tulyakov, Bansal, Barbieri and
Fang, "Evaluating Very Long-Term Conversational Memory of LLM Agents" (2024).

Each conversation is a stream, whose sessions are its threads, and a question is asked of its own
stream. Questions that are meant to have no answer are left out. The search's weights were chosen on
the first five conversations, so the last five are the test.
"""

import argparse
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from pdpp_pipeline.api import Reader
from pdpp_pipeline.home import Home
from pdpp_pipeline.reading.semantic.embedder import Embedder, unit_length
from pdpp_pipeline.reading.semantic.model import chosen_model

Json = dict[str, Any]
TOP, GOAL, FUSION_OFFSET, FUSED, UNANSWERABLE = 10, 0.65, 60, 100, 5


def conversations_in(path: Path) -> list[Json]:
    if path.is_dir():
        return [json.loads(file.read_bytes()) for file in sorted(path.rglob("*.json"))]
    return [each["conversation"] | {"qa": each["qa"]} for each in json.loads(path.read_bytes())]


def messages_of(conversation: Json) -> Iterator[Json]:
    for session in filter(re.compile(r"session_\d+").fullmatch, conversation):
        began = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")  # noqa: DTZ007
        for turn in conversation[session]:
            place = {"session": session, "at": began.replace(tzinfo=UTC).isoformat()}
            yield {"id": turn["dia_id"], "speaker": turn["speaker"], "text": turn["text"], **place}


def fill(folder: Path, conversations: list[Json], fields: list[str]) -> None:
    properties = dict.fromkeys(("id", "speaker", "text", "session"), {"type": "string"})  # noqa: RUF024
    declared = {
        "schema": {"properties": properties | {"at": {"type": "string", "format": "date-time"}}},
        "primary_key": ["id"],
        "consent_time_field": "at",
        "query": {"search": {"lexical_fields": fields, "thread_field": "session"}},
    }
    streams = [{"name": f"chat{number}", **declared} for number in range(len(conversations))]
    lines = [
        {"type": "RECORD", "stream": stream["name"], "key": message["id"], "data": message}
        for stream, conversation in zip(streams, conversations, strict=True)
        for message in messages_of(conversation)
    ]
    lines.append({"type": "DONE", "status": "succeeded", "records_emitted": len(lines)})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").write_text(json.dumps({"streams": streams}))
    (folder / "trace.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    pdpp(folder, "add", "chats", "--manifest", folder / "manifest.json", "--command", "true")
    pdpp(folder, "replay", folder / "trace.jsonl", "--into", "chats")


def pdpp(folder: Path, *arguments: object) -> None:
    command = [sys.executable, "-m", "pdpp_pipeline", "--home", folder / "home", *arguments]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


class Baselines:
    """They share nothing with the search but the model and its vectors, read from Parquet."""

    def __init__(self, home: Home, embedder: Embedder, stream: str, fields: list[str]) -> None:
        text, self._embedder = f"concat_ws(chr(10), {', '.join(fields)})", embedder
        with Reader(home.root).duckdb() as database:
            rows = database.execute(
                f"""SELECT id, {text}, vector FROM {stream} JOIN read_parquet(?)
                    ON text_sha256 = sha256({text}) WHERE passage = 0""",
                [f"{home.root}/vectors/chats/{embedder.model.id}/*.parquet"],
            ).fetchall()
        self._keys = [key for key, _, _ in rows]
        self._vectors = unit_length(np.array([vector for _, _, vector in rows]))
        self._words = sqlite3.connect(":memory:")
        self._words.execute(
            "CREATE VIRTUAL TABLE t USING fts5(id UNINDEXED, text, tokenize=porter)"
        )
        self._words.executemany("INSERT INTO t VALUES (?, ?)", [row[:2] for row in rows])

    def rankings(self, question: str) -> dict[str, list[str]]:
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        query = f"SELECT id FROM t WHERE t MATCH ? ORDER BY rank LIMIT {FUSED}"
        by_words = [key for (key,) in self._words.execute(query, [any_word])]
        cosines = np.einsum("pd,d->p", self._vectors, self._embedder.embed_query(question))
        by_vectors = [self._keys[at] for at in np.argsort(-cosines)[:FUSED]]
        fused = Counter[str]()
        for ranking in by_words, by_vectors:
            fused.update({key: 1 / (FUSION_OFFSET + rank) for rank, key in enumerate(ranking, 1)})
        return {
            "stemmed BM25 on any word": by_words,
            "the vectors alone": by_vectors,
            "their rank fusion": [key for key, _ in fused.most_common()],
        }


def recalls_of(
    home: Home, conversations: dict[str, Json], fields: list[str]
) -> dict[str, list[float]]:
    reader, model = Reader(home.root), chosen_model(home)
    embedder = Embedder(model, model.folder(home), threads=1)
    recalls = defaultdict(list)
    for stream, conversation in conversations.items():
        baselines = Baselines(home, embedder, stream, fields)
        keys = {message["id"] for message in messages_of(conversation)}
        for asked in conversation["qa"]:
            if asked["category"] != UNANSWERABLE and (answers := keys & set(asked["evidence"])):
                hits = reader.search(asked["question"], mode="meaning", within=[stream], limit=TOP)
                rankings = baselines.rankings(asked["question"]) | {"pdpp": [h.key for h in hits]}
                for name, ranking in rankings.items():
                    recalls[name].append(len(answers & set(ranking[:TOP])) / len(answers))
    return recalls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--speakers", action="store_true", help="search who speaks, too")
    parser.add_argument("--keep", type=Path, help="keep the home here, and use it again")
    parser.add_argument("--model")
    options = parser.parse_args()
    conversations, fields = conversations_in(options.locomo), ["speaker"] * options.speakers
    fields.append("text")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)) / "-".join(fields)
        if not (folder / "home").exists():
            fill(folder, conversations, fields)
        pdpp(folder, "index", *(["--model", options.model] if options.model else []))
        named = [(f"chats.chat{number}", each) for number, each in enumerate(conversations)]
        for part, own in ("tuning", named[: len(named) // 2]), ("test", named[len(named) // 2 :]):
            recalls = recalls_of(Home.locate(folder / "home"), dict(own), fields)
            print(f"{part}, {len(recalls['pdpp']):,} questions")
            for name, each in recalls.items():
                print(f"  {fmean(each):.3f} {name}", flush=True)
    sys.exit(0 if fmean(recalls["pdpp"]) >= GOAL else f"That is below {GOAL}.")


if __name__ == "__main__":
    main()
