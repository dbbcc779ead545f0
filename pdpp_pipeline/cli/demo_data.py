"""The sample connections: the built-in connectors on their own invented fixtures."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.adding import add_connection
from pdpp_pipeline.home.settings.connection import BUILT_IN, Connection, load_connection
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import last_sequence

EXAMPLE_QUERY = "SELECT title, create_time FROM chatgpt.conversations"


@dataclass(frozen=True)
class _Sample:
    connector: str
    fixtures: tuple[str, ...]
    freeze_years: bool = False


_SAMPLES = {
    "chatgpt": _Sample("chatgpt", ("classic-2025.zip", "split-2026.zip")),
    "gmail": _Sample("gmail", ("takeout-20250701T000000Z-001.zip",)),
    "slack": _Sample("slack", ("export.zip",)),
    "claude_code": _Sample("claude_code", ("healthy/claude-home",)),
    "codex": _Sample("codex", ("healthy/codex-home",)),
    "amazon": _Sample("amazon", ("layout-b",), freeze_years=True),
    "usaa": _Sample("usaa", ("healthy",)),
    # The honest problem: one download is from 2017, and no file covers the years since.
    "chase": _Sample("chase", ("healthy", "older/Chase1234_Activity_20170630.CSV")),
}


def add_samples(home: Home) -> dict[str, Connection]:
    """Their files are copied into the home, where the owner may play with them."""
    configured, connections = read_config(home).connections, {}
    for name, sample in _SAMPLES.items():
        folder = home.root / "demo" / name
        if name not in configured:
            _copy_fixtures(sample, folder)
            table = {"connector": sample.connector, "freeze_years": sample.freeze_years}
            add_connection(home, name, table, {"path": str(folder)}, {})
        connections[name] = load_connection(home, name)
        if connections[name].settings.options.get("path") != str(folder):
            raise UsageError(
                f"{name} in {home.root} is not the demo's. Give the demo its own --home."
            )
    return connections


def needs_second_sync(connection: Connection) -> bool:
    """Years freeze only when two runs agree."""
    with open_ledger(connection.home, connection.name) as ledger:
        return connection.settings.freeze_years and last_sequence(ledger) == 1


def _copy_fixtures(sample: _Sample, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for fixture in sample.fixtures:
        source = BUILT_IN / sample.connector / "fixtures" / fixture
        if source.is_dir():
            shutil.copytree(source, folder, dirs_exist_ok=True)
        else:
            shutil.copy(source, folder)
