"""A search by meaning among random vectors, against a search for the commonest word.

python -m benchmarks.search_scale [--records 800000] [--repeats 5] [--keep DIR] [--model NAME|DIR]

There are as many vectors as records. The model only embeds the questions, and is fetched if need
be. Times are CPU time in a running process, and the memory is that process's peak.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.connectors.measure import MB, measure_command, within
from benchmarks.reading import STREAM, Account

TIME_LIMIT, MEMORY_LIMIT = 5, 500 * MB
TEXTS_A_PART = 32_768
PLANTED = "How do I keep a sourdough starter alive while I am away?"


def land(account: Account) -> None:
    data = account.folder / "data"
    generate = ["-m", "benchmarks.workload", str(data), "--records", str(account.records)]
    subprocess.run([sys.executable, *generate], check=True)
    manifest = json.loads((data / "manifest.json").read_text())
    (messages,) = (stream for stream in manifest["streams"] if stream["name"] == "messages")
    messages["query"]["search"]["thread_field"] = "conversation_id"
    (data / "manifest.json").write_text(json.dumps(manifest))
    account.pdpp("add", "bench", "--manifest", data / "manifest.json", "--command", "true")
    account.pdpp("replay", data / "trace.jsonl", "--into", "bench")
    account.report("first search by words", account.pdpp("search", "cafe"))


def write_vectors(home_path: Path, count: int, model_name: str | None) -> None:
    """One of them lies as near to the question PLANTED as a good answer does."""
    import numpy as np

    from pdpp_pipeline.api import Reader
    from pdpp_pipeline.home import Home
    from pdpp_pipeline.reading.semantic.installing import ready_embedder
    from pdpp_pipeline.reading.semantic.state import vectors_folder
    from pdpp_pipeline.reading.semantic.vectors import rows_of, write_part

    home, random = Home.locate(home_path).open(), np.random.default_rng(0)
    embedder = ready_embedder(home, model_name, print)
    query, folder = embedder.embed_query(PLANTED), vectors_folder(home, "bench", embedder.model)
    folder.mkdir(parents=True)
    with Reader(home_path).duckdb() as database:
        texts = database.sql("""SELECT DISTINCT sha256(text) FROM (
            SELECT content FROM bench.messages UNION ALL SELECT title FROM bench.conversations
            UNION ALL SELECT memo FROM bench.transactions) AS texts(text) WHERE text <> ''
            ORDER BY 1""").fetchall()
        planted = f"SELECT sha256(content), _key FROM {STREAM} WHERE length(content) > 200 LIMIT 1"
        ((planted_hash, key),) = database.sql(planted).fetchall()
    (home_path.parent / "planted").write_text(key)
    passages = np.bincount(np.arange(max(count, len(texts))) % len(texts))
    for start in range(0, len(texts), TEXTS_A_PART):
        hashes = [text for (text,) in texts[start : start + TEXTS_A_PART]]
        counts = passages[start : start + TEXTS_A_PART].tolist()
        vectors = random.standard_normal((sum(counts), len(query)), np.float32)
        if planted_hash in hashes:
            vectors[sum(counts[: hashes.index(planted_hash)])] += query * len(query) ** 0.5 * 0.6
        write_part(folder, rows_of(embedder.model, hashes, counts, vectors))


def time_searches(home: Path, repeats: int) -> None:
    from pdpp_pipeline.api import Reader

    reader = Reader(home)
    texts = [row["content"] or "" for row in reader.records(STREAM, limit=500).data]
    counts = Counter(w for text in texts for w in text.split() if w.isascii() and w.isalpha())
    words = [word for word, _ in counts.most_common()]
    cases = {
        "words": (words[0], {}),
        "a question": (PLANTED, {"mode": "meaning"}),
        "six words, from common to rare": (" ".join(words[: 6 * 40 : 40]), {"mode": "meaning"}),
        "the six commonest words": (" ".join(words[:6]), {"mode": "meaning"}),
        "a question, since 2024": (PLANTED, {"mode": "meaning", "since": "2024"}),
    }
    seconds = dict.fromkeys(cases, float("inf"))
    for _ in range(repeats):
        for name, (text, options) in cases.items():
            began = time.process_time()
            reader.search(text, **options)
            seconds[name] = min(seconds[name], time.process_time() - began)
    hits = reader.search(PLANTED, mode="meaning")
    if hits.coverage.embedded != hits.coverage.texts:
        sys.exit(str(hits.coverage))
    if (home.parent / "planted").read_text() not in [hit.key for hit in hits[:3]]:
        sys.exit("The vector that was put near the question was not found.")
    print(json.dumps(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=800_000)
    parser.add_argument("--keep", type=Path, help="keep the home here, and use it again")
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    parser.add_argument("--model")
    parser.add_argument("--step", choices=["vectors", "searches"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        account = Account(root / "meaning", options.records)
        if options.step == "vectors":
            return write_vectors(account.home, options.records, options.model)
        if options.step == "searches":
            return time_searches(account.home, options.repeats)
        # Each step has a process of its own, so that it is in no other's peak.
        step = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--keep", str(root), "--step"]
        if not account.home.exists():
            land(account)
            subprocess.run([*step, "vectors"], check=True)
            account.report("first search by meaning", account.pdpp("search", "--meaning", PLANTED))
        account.report("a later command", account.pdpp("search", "--meaning", PLANTED))
        peak = measure_command([*step, "searches"], account.folder).peak_bytes
        seconds = json.loads((account.folder / "stdout").read_text())
    by_words = seconds.pop("words")
    print(f"     the commonest word, by words: {by_words * 1000:.0f} ms")
    passed = [
        within(f"{name}, {took * 1000:.0f} ms", took / by_words, TIME_LIMIT)
        for name, took in seconds.items()
    ]
    passed.append(within(f"peak memory, {peak / MB:.0f} MB", peak / MEMORY_LIMIT, 1))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
