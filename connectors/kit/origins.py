"""Where a token may be sent. Nothing here opens a connection."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from .errors import Failure

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> str:
    """Scheme, host and port, in one spelling."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return "an invalid address"
    origin = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}"
    return origin if port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f"{origin}:{port}"


def target_of(url: str) -> str:
    """Path and query."""
    parts = urlsplit(url)
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_base(url: str, *, replaying: bool) -> str:
    """The option `base_url`, without a final slash. Errors do not quote it: it may hold a login."""
    url = url.strip()
    scheme, _, host = origin_of(url).partition("://")
    if scheme not in _DEFAULT_PORTS or not host or any(mark in url for mark in "@?# "):
        problem = "is no plain address. Give it as https://HOST/PATH, with no login or query."
    elif replaying and not is_loopback(url):
        problem = "must be on loopback in a replay. Use `pdpp sync --cassette FILE`."
    elif scheme == "http" and not is_loopback(url):
        problem = "would send the token unencrypted. Use https://, or an address on loopback."
    else:
        return origin_of(url) + urlsplit(url).path.rstrip("/")
    raise Failure("base_url_invalid", f"The option `base_url` {problem}")
