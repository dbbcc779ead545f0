"""A JSON API behind a bearer token. `docs/kit-http.md` is the guide."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin

import httpx2
import msgspec
import tenacity

from .errors import Failure
from .http_errors import HttpFailure, RateLimited, Transient, refusal, retry_after, server_time
from .http_spans import request_facts, response_facts
from .origins import checked_base, is_loopback, origin_of, target_of
from .recording import REPLAY_HEADER, START_PATH, Recorder
from .run import Run
from .spans import Span, span
from .wire import Json

_ATTEMPTS = 5
_FIRST_BACK_OFF_SECONDS = 1
_REDIRECTS = 5
_PAGES_PER_PROGRESS = 10


def plain_rate_limit(response: httpx2.Response) -> RateLimited | None:
    return RateLimited(retry_after(response)) if response.status_code == 429 else None


@dataclass(frozen=True)
class Service:
    """What is particular to one provider."""

    token_variables: tuple[str, ...]  # The first is asked for. The others are accepted too.
    identity_path: str
    identify: Callable[[Any], object]  # From that path's body to the account's id.
    forbidden_advice: str
    headers: dict[str, str] = field(default_factory=dict)
    rate_limit: Callable[[httpx2.Response], RateLimited | None] = plain_rate_limit
    path_words: tuple[str, ...] = ()  # The fixed parts of its paths, which spans may show.


@dataclass(frozen=True)
class Reply:
    body: Any
    headers: httpx2.Headers
    links: dict[str, str]  # Whole URLs, by relation.
    date: datetime  # By the server's clock, so that a replay computes the same.


class Api:
    """Made by `open_api`, which has verified the token."""

    identity: Reply
    account_id: str

    def __init__(self, run: Run, service: Service, resources: ExitStack) -> None:
        self._run, self._service = run, service
        self._name: str = run.manifest["display_name"]
        self._replaying = os.environ.get("PDPP_REPLAYING") == "1"
        self._base = checked_base(run.options["base_url"], replaying=self._replaying)
        self._longest_wait: float = run.options.get("max_wait_seconds", 120)
        self.token = "replaying" if self._replaying else _token(run, service)
        client = httpx2.Client(
            headers={
                "Accept": "application/json",
                "User-Agent": f"pdpp-pipeline-{run.manifest['connector_key']}",
                "Authorization": f"Bearer {self.token}",
                **service.headers,
            },
            timeout=run.options.get("timeout_seconds", 60),
            # A transport of our own uses no proxy, which would see a plain-HTTP token.
            transport=httpx2.HTTPTransport() if is_loopback(self._base) else None,
        )
        self._client = resources.enter_context(client)
        self._recorder = None
        if path := os.environ.get("PDPP_RECORD_HTTP"):
            declared = run.manifest["credentials_schema"]["properties"]
            secrets = [os.environ.get(name, "") for name in declared]
            secrets += [] if self._replaying else [self.token]
            self._recorder = Recorder(Path(path), run.manifest, self._base, secrets)
            resources.callback(self._recorder.close)

    def get(self, path: str, query: Json | None = None, *, accept: str | None = None) -> Reply:
        """`path` is below `base_url`. Raises `HttpFailure`, or `RateLimited`."""
        return self.follow(self._base + path + (f"?{urlencode(query)}" if query else ""), accept)

    def follow(self, link: str, accept: str | None = None) -> Reply:
        """`get` for a link from a reply: a whole URL, or its path and query."""
        url = urljoin(self._base, link)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._worth_waiting_for),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=self._wait,
            sleep=self._sleep,
            reraise=True,
        )
        with span("connector.api.fetch", "fetch", self._facts(url)) as fetch:
            retrying.before_sleep = lambda state: fetch.event("retry", _retry_facts(state))
            return retrying(self._attempt, url, accept, fetch)

    def pages(self, first: Reply, accept: str | None = None) -> Iterator[Reply]:
        """`first`, and the pages that its next links lead to. A short page is not the end."""
        reply, seen = first, set()
        yield reply
        while link := reply.links.get("next"):
            if link in seen:
                with span("connector.api.fetch", "paginate", self._facts(link)):
                    raise HttpFailure(
                        "paging_loop",
                        f"{self._name}'s next-page links go round in a circle. Sync again later.",
                        "upstream_unblock",
                    )
            seen.add(link)
            if len(seen) % _PAGES_PER_PROGRESS == 0:
                self._run.progress(f"Read {len(seen)} pages of a list")
            reply = self.follow(link, accept)
            yield reply

    def starting_point(self, own: Json) -> Json:
        """Where to resume from. A replay starts where its recording did, to ask the same."""
        start = own
        if self._replaying:
            response = self._send(urljoin(self._base, START_PATH), None, record=False)
            if response.headers.get(REPLAY_HEADER) == "start":
                start = response.json()
        if self._recorder:
            self._recorder.start(start)
        return start

    def verify(self) -> None:
        try:
            self.identity = self.get(self._service.identity_path)
        except HttpFailure as failure:
            if failure.status != 410:
                raise
            raise HttpFailure(
                "api_version_retired",
                f"{self._name} has retired the version of its API that this connector speaks "
                "(HTTP 410). Upgrade pdpp-pipeline.",
                "retry_on_connector_upgrade",
                failure.status,
            ) from None
        try:
            account_id = self._service.identify(self.identity.body)
        except (KeyError, TypeError):
            account_id = None
        if not account_id:
            raise Failure(
                "auth_unverified",
                f"GET {self._service.identity_path} names no account, so this may not be "
                f"{self._name}'s API. Check the option `base_url`.",
            )
        self.account_id = str(account_id)

    def _facts(self, url: str) -> Json:
        service = self._service
        words = {*service.identity_path.split("/"), *service.path_words}
        return request_facts(url, self._base, service.headers, self._run.streams, words)

    def _attempt(self, url: str, accept: str | None, fetch: Span) -> Reply:
        for _ in range(_REDIRECTS + 1):
            fetch.attributes["http.response.status_code"] = None  # This try may get no reply.
            response = self._send(url, accept)
            fetch.attributes |= response_facts(response)
            if not response.has_redirect_location:
                return self._reply(response, url)
            url = urljoin(url, response.headers["location"])
        raise HttpFailure(
            "redirect_loop",
            f"{self._name} redirected more than {_REDIRECTS} times. Check the option `base_url`.",
        )

    def _send(self, url: str, accept: str | None, *, record: bool = True) -> httpx2.Response:
        """Every request leaves through here: each try, redirect and page."""
        if origin_of(url) != origin_of(self._base):
            raise Failure(
                "foreign_origin",
                f"{self._name} pointed to {origin_of(url)}, and the token goes only to "
                f"{origin_of(self._base)}. If the service has moved, set the option `base_url`.",
            )
        recorder = self._recorder if record else None
        try:
            # Built anew from the base, so that the URL which was checked is the one that is used.
            response = self._client.get(
                origin_of(self._base) + target_of(url), headers={"Accept": accept} if accept else {}
            )
        except httpx2.RequestError as error:
            failure = self._unanswered(url, error)
            if recorder:
                recorder.fault(url, failure.code)
            raise failure from None
        if recorder:
            recorder.exchange(url, response)
        return response

    def _unanswered(self, url: str, error: httpx2.RequestError) -> HttpFailure:
        code = "http_timeout" if isinstance(error, httpx2.TimeoutException) else "connection_failed"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            code = "certificate_invalid"
        return self._no_reply(url, code)

    def _no_reply(self, url: str, code: str) -> HttpFailure:
        place = f"{_request(url)} at {origin_of(self._base)}"
        if code == "certificate_invalid":
            advice = "Check `base_url`, or add the server's authority to the system's certificates."
            return HttpFailure(code, f"{place}: the TLS certificate is not trusted. {advice}")
        if code == "http_timeout":
            advice = "Sync again later, or raise the option `timeout_seconds`."
            return Transient(code, f"{place}: no reply came in time. {advice}")
        advice = "Check the network and the option `base_url`, then sync again."
        return Transient(code, f"{place}: the connection failed or broke off. {advice}")

    def _reply(self, response: httpx2.Response, url: str) -> Reply:
        if self._replaying and (note := response.headers.get(REPLAY_HEADER)):
            if note != "unrecorded":
                raise self._no_reply(url, note)
            raise Failure(
                "not_in_cassette",
                f"The cassette has no reply to GET {target_of(url)}. Replay it with the options "
                "and streams that it was recorded with, or record again with `--full`.",
                "not_retriable",
            )
        if limited := self._service.rate_limit(response):
            raise limited
        if not response.is_success:
            variable, advice = self._service.token_variables[0], self._service.forbidden_advice
            raise refusal(response, self._name, _request(url), variable, advice)
        links = {
            relation: urljoin(url, link["url"])
            for link in response.links.values()
            for relation in link.get("rel", "").split()
        }
        date = server_time(response) or datetime.now(UTC)
        return Reply(_decoded(response.content, url), response.headers, links, date)

    def _worth_waiting_for(self, error: BaseException) -> bool:
        if isinstance(error, RateLimited):
            return error.wait is not None and error.wait <= self._longest_wait
        return isinstance(error, Transient) and (error.wait or 0) <= self._longest_wait

    def _wait(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, Transient | RateLimited)
        growth: int = 2 ** (state.attempt_number - 1)
        if error.wait is None:
            return min(_FIRST_BACK_OFF_SECONDS * growth, self._longest_wait)
        if isinstance(error, RateLimited) and error.grows:
            return min(error.wait * growth, self._longest_wait)
        return error.wait

    def _sleep(self, seconds: float) -> None:
        self._run.progress(f"Waiting {seconds:g} s before asking {self._name} again")
        if not self._replaying:
            time.sleep(seconds)


@contextmanager
def open_api(run: Run, service: Service) -> Iterator[Api]:
    """The API, once it has accepted the token and named its account."""
    with ExitStack() as resources:
        api = Api(run, service, resources)
        api.verify()
        yield api


def _token(run: Run, service: Service) -> str:
    first = service.token_variables[0]
    given = next(filter(None, map(os.environ.get, service.token_variables)), None)
    token = (given or run.credentials(first)[first]).strip()
    if not (token and token.isascii() and token.isprintable() and " " not in token):
        raise Failure(
            "credentials_invalid",
            f"{first} holds a space or a character that no token has. "
            "Copy it again, and give it with `pdpp secret set`.",
            "refresh_credentials",
        )
    return token


def _retry_facts(state: tenacity.RetryCallState) -> Json:
    error = state.outcome.exception() if state.outcome else None
    code = error.code if isinstance(error, Failure) else "rate_limited"
    return {"error.type": code, "pdpp.wait_seconds": state.upcoming_sleep}


def _request(url: str) -> str:
    return f"GET {target_of(url).partition('?')[0]}"


def _decoded(content: bytes, url: str) -> Any:
    try:
        return msgspec.json.decode(content)
    except ValueError:
        pass  # It refuses a lone surrogate, which people's text can hold.
    try:
        return json.loads(content)
    except ValueError:
        raise Transient(
            "invalid_reply",
            f"{_request(url)}: the reply is cut off or is not JSON. "
            "Check the network and the option `base_url`, then sync again.",
        ) from None
