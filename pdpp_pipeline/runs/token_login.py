"""Proving a token with one call, before it is stored."""

from dataclasses import dataclass
from functools import reduce
from operator import getitem

import httpx2

from pdpp_pipeline.errors import PdppError, UsageError
from pdpp_pipeline.home.settings.access import TokenLogin
from pdpp_pipeline.home.settings.connection import Connection
from pdpp_pipeline.home.settings.declared import properties
from pdpp_pipeline.runs.loopback import is_loopback

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class ProvenToken:
    account: str
    permissions: list[str]  # Sentences on what it may do, and what it lacks.


def prove_token(connection: Connection, login: TokenLogin, token: str) -> ProvenToken:
    """No error quotes the token or the reply."""
    source, base = connection.manifest.display_name, _base_url(connection)
    if not (token.isascii() and token.isprintable()) or " " in token or not token:
        raise UsageError("That is no token: it is empty, or has spaces or odd characters in it.")
    try:
        # On loopback no proxy is used, which would see the token in the clear.
        with httpx2.Client(timeout=_TIMEOUT_SECONDS, trust_env=not is_loopback(base)) as client:
            headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
            reply = client.get(base + login.proof_path, headers=headers)
    except httpx2.HTTPError as error:
        cause = type(error).__name__
        raise PdppError(f"{source} cannot be reached ({cause}), so nothing was stored.") from None
    if reply.status_code != 200:
        is_refused = reply.status_code in (401, 403)
        step = "Copy the whole token, or make a new one." if is_refused else "Try again later."
        raise PdppError(
            f"{source} did not accept the token (HTTP {reply.status_code}), so it was not stored."
            f" {step}"
        )
    try:
        account = str(reduce(getitem, login.account_field.split("."), reply.json()))
    except (ValueError, LookupError, TypeError):
        message = f"The reply of {source} names no account, so the token was not stored."
        raise PdppError(f"{message} Check the option base_url.") from None
    return ProvenToken(account, _permissions(login, reply.headers.get(login.scopes_header or "")))


def _permissions(login: TokenLogin, stated: str | None) -> list[str]:
    if stated is None:
        return [login.permissions] if login.permissions else []
    held = [scope.strip() for scope in stated.split(",") if scope.strip()]
    sentences = [
        f"It {'has' if scope in held else 'lacks'} the scope {scope}, to {allows}."
        for scope, allows in login.scopes.items()
    ]
    if others := [scope for scope in held if scope not in login.scopes]:
        sentences.append(f"It also has {', '.join(others)}, which the connector does not ask for.")
    return sentences


def _base_url(connection: Connection) -> str:
    default = properties(connection.manifest.options_schema).get("base_url", {}).get("default")
    base = str(connection.settings.options.get("base_url") or default).rstrip("/")
    if not (base.startswith("https://") or (base.startswith("http://") and is_loopback(base))):
        raise UsageError(
            f"The option base_url of {connection.name} would send the token unencrypted. Use"
            " https://, or an address on loopback."
        )
    return base
