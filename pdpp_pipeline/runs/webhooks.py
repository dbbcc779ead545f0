"""What a manifest says about the webhooks that its source sends."""

import hashlib
import hmac
import os

import msgspec

from pdpp_pipeline.errors import UsageError
from pdpp_pipeline.home.settings.connection import Connection


class Webhook(msgspec.Struct, frozen=True):
    secret: str  # Its name among the connection's secrets.
    signature_header: str
    signature_prefix: str = ""
    id_header: str | None = None
    headers: tuple[str, ...] = ()  # Those that the connector needs.

    def is_signed(self, body: bytes, signature: str, secret: str) -> bool:
        digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
        expected = f"{self.signature_prefix}{digest}".encode()
        return hmac.compare_digest(expected, signature.encode(errors="replace"))


def webhook_of(connection: Connection) -> Webhook | None:
    """None unless the manifest declares one and the owner has given its secret."""
    try:
        webhook = msgspec.convert(connection.manifest.document.get("webhook"), Webhook | None)
    except msgspec.ValidationError as error:
        raise UsageError(f"The webhook in the manifest of {connection.name}: {error}.") from None
    settings = connection.settings
    given = isinstance(webhook, Webhook) and webhook.secret in (
        *settings.secrets,
        *settings.from_env,
    )
    return webhook if given else None


def signing_secret(connection: Connection, webhook: Webhook) -> str | None:
    if variable := connection.settings.from_env.get(webhook.secret):
        return os.environ.get(variable)
    return connection.home.backend.secrets(connection.name).get(webhook.secret)
