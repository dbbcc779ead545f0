"""The connectors that an import asks: the built-in ones, and the bundles that the home knows."""

from collections.abc import Iterable
from pathlib import Path

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import (
    built_in_keys,
    bundle_folder,
    load_connections,
    resolve,
)
from pdpp_pipeline.home.settings.model import ConnectionSettings
from pdpp_pipeline.operations.importing.asking import Connector


def importing_connectors(home: Home, bundles: Iterable[str]) -> tuple[list[Connector], list[str]]:
    """With notes on the connections that cannot be loaded. `bundles` are further folders."""
    found: dict[str | None, Connector] = {}
    named = [str(bundle_folder(bundle, Path.cwd()).resolve()) for bundle in bundles]
    built_in = {str(bundle_folder(key, home.root).resolve()): key for key in built_in_keys()}
    for source in (*built_in.values(), *(folder for folder in named if folder not in built_in)):
        model = resolve(home, "_import", ConnectionSettings(connector=source, imported=True))
        if model.manifest.importing is not None:
            found[source] = Connector(model, [])
        elif source in named:
            raise UsageError(
                f"The manifest in {source} has no x_pdpp_import, so it cannot say which files are"
                " its own. Use `pdpp add`."
            )
    notes = []
    for name, connection in load_connections(home).items():
        if isinstance(connection, UsageError):
            notes.append(f"{name} is broken, so nothing goes into it: {connection}")
        elif connection.manifest.importing is not None:
            settings = connection.settings
            connector = found.setdefault(
                settings.connector or settings.manifest, Connector(connection, [])
            )
            connector.connections.append(connection)
    return list(found.values()), notes
