"""`settings` and `artifacts`: how the owner has set each tool up, and what they wrote for it."""

import pyarrow as pa

from pdpp_pipeline.joins.meanings import Meaning
from pdpp_pipeline.joins.model import Built, Inputs, Join
from pdpp_pipeline.store.lake.layout import INSTANT

SETTING = Meaning(
    "setting",
    required={"name": "text", "value": "text"},
    optional={"category": "text", "value_type": "text", "last_modified": "instant"},
)
ARTIFACT = Meaning(
    "artifact",
    required={"kind": "text", "content": "texts"},
    optional={"name": "text", "last_modified": "instant"},
)


def _schema(*names: str) -> pa.Schema:
    texts = dict.fromkeys(("connection", "stream", "key", *names), pa.string())
    return pa.schema(texts | {"last_modified": INSTANT})


def _settings(inputs: Inputs) -> Built:
    inputs.database.register("rows", inputs.rows(SETTING))
    query = "SELECT * REPLACE (coalesce(value_type, 'string') AS value_type) FROM rows ORDER BY ALL"
    return Built({"settings": inputs.database.sql(query).to_arrow_table()})


def _artifacts(inputs: Inputs) -> Built:
    inputs.database.register("rows", inputs.rows(ARTIFACT))
    query = """SELECT * REPLACE (list_aggregate(content, 'string_agg', chr(10) || chr(10))
        AS content) FROM rows ORDER BY connection, stream, key"""
    return Built({"artifacts": inputs.database.sql(query).to_arrow_table()})


SETTINGS = Join(
    name="settings",
    version=1,
    meanings=(SETTING,),
    tables={"settings": _schema("category", "name", "value", "value_type")},
    descriptions={"settings": "One row for each setting of a source."},
    checks={},
    build=_settings,
)
ARTIFACTS = Join(
    name="artifacts",
    version=1,
    meanings=(ARTIFACT,),
    tables={"artifacts": _schema("kind", "name", "content")},
    descriptions={"artifacts": "What the owner wrote to steer a tool, such as a skill."},
    checks={},
    build=_artifacts,
)
