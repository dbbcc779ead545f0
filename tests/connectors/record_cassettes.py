"""Record the cassettes of the smoke cases again, from the sample replies.

Run `python -m tests.connectors.record_cassettes` after changing what a connector asks for.
"""

import tempfile
from contextlib import closing
from pathlib import Path

from tests.connectors import github_server, ynab_server
from tests.connectors.api_server import TOKEN
from tests.connectors.harness import Connection


def record(key, server, runs, limited_at, limit):
    with server, tempfile.TemporaryDirectory() as scratch:
        for takes in (runs, ["rate-limited"]):
            connection = Connection(
                key, Path(scratch, takes[0]), base_url=server.url, max_wait_seconds=0
            )
            with closing(connection):
                connection.env[f"{key.upper()}_PERSONAL_ACCESS_TOKEN"] = TOKEN
                for name in takes:
                    server.play(name if name in runs else runs[0])
                    if name not in runs:
                        server.fail(limited_at, limit, always=True)
                    cassette = connection.bundle.folder / "fixtures" / f"{name}.cassette.jsonl"
                    connection.env["PDPP_RECORD_HTTP"] = str(cassette)
                    connection.sync()
                    cassette.chmod(0o644)


if __name__ == "__main__":
    ynab, github = ynab_server.SampleYnab(), github_server.SampleGitHub()
    record("ynab", ynab, ["run1-full", "run2-delta"], "/transactions", ynab_server.error(429))
    limit = github_server.error("secondary_limit")
    record("github", github, ["run1-full", "run2-changes"], "/pulls/8", limit)
