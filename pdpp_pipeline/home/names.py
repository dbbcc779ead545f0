"""Names from a manifest, made safe for folders, SQL and Dagster."""

import hashlib
import re

CONNECTION_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")
# DuckDB's own schemas and catalogs.
RESERVED_NAMES = frozenset({"information_schema", "memory", "pg_catalog", "system", "temp"})
TRACE = "_trace"  # Stands where a stream's name would, for what belongs to the whole connection.
_PLAIN = re.compile(r"[a-z][a-z0-9_]{0,79}")


def table_name(stream: str) -> str:
    """A plain name stays. Any other gets a digest, so that no two meet, even without case."""
    if _PLAIN.fullmatch(stream) and "__" not in stream:
        return stream
    slug = re.sub(r"[^a-z0-9]+", "_", stream.lower()).strip("_")[:40]
    digest = hashlib.sha256(stream.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{slug}_{digest}" if slug[:1].isalpha() else f"s{slug}_{digest}"


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
