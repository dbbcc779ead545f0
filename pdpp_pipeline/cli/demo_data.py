"""The sample connections: the built-in connectors on one invented life."""

from pathlib import Path

from pdpp_pipeline.authoring.life import write_life
from pdpp_pipeline.authoring.life.connections import OF_MONEY, OF_PEOPLE, connect
from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import Connection, load_connection
from pdpp_pipeline.home.settings.file import read_config
from pdpp_pipeline.store.ledger.database import open_ledger
from pdpp_pipeline.store.ledger.runs import last_sequence

SUGGESTIONS = (
    "pdpp spending",
    "pdpp timeline 2025-03-14",
    "pdpp people",
    "pdpp search sourdough",
    "pdpp audit",
)
_SEED = 1


def add_samples(home: Home) -> dict[str, Connection]:
    """Their files are written into the home, where the owner may play with them."""
    folder, names = home.root / "demo", [*OF_PEOPLE, *OF_MONEY]
    present = {n: load_connection(home, n) for n in names if n in read_config(home).connections}
    for name, connection in present.items():
        if not _reads_from(connection, folder):
            raise UsageError(
                f"{name} in {home.root} is not the demo's. Give the demo its own --home."
            )
    if not (folder / "truth.json").exists():
        if present:
            return present  # An earlier release's demo, whose samples are of another life.
        write_life(folder, _SEED, gap=True)
    return {
        name: present.get(name) or connect(home, folder, name, freeze_years=name == "amazon")
        for name in names
    }


def needs_second_sync(connection: Connection) -> bool:
    """Years freeze only when two runs agree."""
    with open_ledger(connection.home, connection.name) as ledger:
        return connection.settings.freeze_years and last_sequence(ledger) == 1


def _reads_from(connection: Connection, folder: Path) -> bool:
    source = connection.settings.options.get("path") or "".join(connection.command[-1:])
    return Path(source).parent == folder
