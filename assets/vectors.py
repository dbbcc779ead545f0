"""The work behind the asset `NAME/_vectors`, and what Dagster shows of it."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import dagster as dg

from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.home import Home
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.reading.index import Inform
from pdpp_pipeline.reading.semantic.model import Model, chosen_model
from pdpp_pipeline.reading.semantic.state import indexing_lock, is_being_indexed, vectors_folder

if TYPE_CHECKING:
    from pdpp_pipeline.reading.semantic.indexing import Tally

_SECONDS_A_RUN = 300  # Then other connections' indexes have their turn, and the sensor asks again.


def embed_for_a_while(connection: Connection, inform: Inform) -> dict[str, int | str]:
    """The metadata, or nothing when it cannot begin. It downloads nothing."""
    home = connection.home
    if (model := chosen_model(home)) is None:
        inform("There is no model yet. `pdpp index` fetches one.")
        return {}
    if is_being_indexed(home):
        inform("Another process is embedding. This can be run again when it has ended.")
        return {}
    from pdpp_pipeline.reading.semantic.embedder import Embedder
    from pdpp_pipeline.reading.semantic.indexing import Indexing, give_way

    with indexing_lock(home):
        give_way()
        indexing = Indexing([connection], Embedder(model, model.folder(home)), inform)
        indexing.run(seconds=_SECONDS_A_RUN)
    return _metadata(home, connection.name, model, indexing.tallies[connection.name])


def report_vectors(home: Home, model: Model, tallies: dict[str, "Tally"]) -> None:
    """Of `pdpp index`, which is no run of Dagster's."""
    with open_instance(home) as instance:
        for name, tally in tallies.items():
            metadata = _metadata(home, name, model, tally)
            event = dg.AssetMaterialization([name, "_vectors"], metadata=metadata)
            instance.report_runless_asset_event(event)


def _metadata(home: Home, name: str, model: Model, tally: "Tally") -> dict[str, int | str]:
    return {**asdict(tally), "model": model.name, "path": str(vectors_folder(home, name, model))}
