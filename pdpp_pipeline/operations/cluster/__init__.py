"""Several machines as one: Postgres and S3 hold the truth, and each home is a working copy.

The engine reaches it through `backend.py` alone. Read `holding.py` next.
"""

from importlib.util import find_spec

from pdpp_pipeline.errors import UsageError

if not all(map(find_spec, ("boto3", "cryptography", "dagster_celery", "psycopg2", "redis"))):
    raise UsageError(
        "A cluster needs packages that are not installed. Install pdpp-pipeline[cluster]."
    )
