"""What a span may say of a request. A URL holds names and ids, so only its shape is kept."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import parse_qsl, urlsplit

import httpx2

from .wire import Json

_VERSION = re.compile(r"v\d+(\.\d+)*|\d{4}-\d\d-\d\d")
_PARAMETER = re.compile(r"[a-z_]{1,40}")


def request_facts(
    url: str,
    base: str,
    headers: Mapping[str, str],
    streams: Collection[str],
    words: Collection[str],
) -> Json:
    """Of the path, only the streams' names and `words` are spelt out."""
    parts, prefix = urlsplit(url), urlsplit(base).path
    steps = parts.path.removeprefix(prefix).strip("/").split("/")
    versions = [value for name, value in headers.items() if "version" in name.lower()]
    versions += filter(_VERSION.fullmatch, prefix.split("/"))
    names = sorted({name for name, _ in parse_qsl(parts.query) if _PARAMETER.fullmatch(name)})
    return {
        "http.request.method": "GET",
        "url.template": "".join(f"/{s if s in streams or s in words else '{id}'}" for s in steps),
        "pdpp.query.names": ",".join(names) or None,
        "connector.stream": steps[-1] if steps[-1] in streams else None,
        "connector.api.version": versions[0] if versions else None,
    }


def response_facts(response: httpx2.Response) -> Json:
    headers = response.headers
    served = [v for name, v in headers.items() if "api-version" in name and _VERSION.fullmatch(v)]
    return {
        "http.response.status_code": response.status_code,
        "http.response.body.size": len(response.content),
        "connector.api.served_version": served[0] if served else None,
        "connector.api.deprecated": "deprecation" in headers or "sunset" in headers or None,
        "pdpp.has_next_page": "next" in response.links or None,
    }
