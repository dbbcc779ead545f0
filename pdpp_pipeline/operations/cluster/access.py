"""The servers' credentials. They come from the environment, and from nowhere else."""

import os
from urllib.parse import quote, urlsplit

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.model import ClusterSettings

KEY = "PDPP_CLUSTER_KEY"
S3_KEY_ID, S3_SECRET = "PDPP_S3_ACCESS_KEY_ID", "PDPP_S3_SECRET_ACCESS_KEY"
REDIS_PASSWORD = "PDPP_REDIS_PASSWORD"
# libpq reads PGPASSWORD itself, so no URL of ours or of Dagster's ever holds that one.
_CELERY_URLS = ("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND")
VARIABLES = (KEY, S3_KEY_ID, S3_SECRET, REDIS_PASSWORD, "PGPASSWORD", *_CELERY_URLS)


def required(variable: str) -> str:
    if not (value := os.environ.get(variable)):
        raise UsageError(f"The cluster needs ${variable}, which is not set. Set it.")
    return value


def postgres_url(settings: ClusterSettings) -> str:
    return f"postgresql+psycopg2://{settings.postgres.partition('://')[2]}"


def redis_url(settings: ClusterSettings) -> str:
    """With the password: never show it."""
    url = urlsplit(settings.redis)
    if not (password := os.environ.get(REDIS_PASSWORD)):
        return settings.redis
    user, _, place = url.netloc.rpartition("@")
    return url._replace(netloc=f"{user}:{quote(password, safe='')}@{place}").geturl()


def celery_environment(settings: ClusterSettings) -> dict[str, str]:
    """Celery prefers these to its settings, which Dagster shows in its UI."""
    return dict.fromkeys(_CELERY_URLS, redis_url(settings))
