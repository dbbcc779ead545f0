"""Redis, which carries runs to the workers. It holds nothing that must be kept."""

import redis

from pdpp_pipeline.home.settings.model import ClusterSettings
from pdpp_pipeline.operations.cluster.access import REDIS_PASSWORD, redis_url
from pdpp_pipeline.operations.cluster.errors import ClusterError


def require_broker(settings: ClusterSettings) -> None:
    """Celery itself would go on trying in silence."""
    try:
        with redis.from_url(redis_url(settings), socket_timeout=10) as client:
            client.ping()
    except redis.RedisError as error:
        raise ClusterError(
            f"Redis at {settings.redis} failed: {str(error).rstrip('.')}. Check that it runs, and"
            f" ${REDIS_PASSWORD}. Then try again."
        ) from None
