"""An invented shop on loopback: a password, then a code, then orders by year."""

import argparse
import hashlib
import json
import os
import sys
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

CODE = "246810"
PAGE_SIZE = 3
SESSION_SECONDS = 30 * 86400
TITLES = ("Teapot", "Crème brûlée torch", "Nuts & bolts <M4>", "Atlas", "Seed tray")


def invented_orders(changed: bool) -> list[dict[str, Any]]:
    """2023 has none."""
    return [
        {
            "id": f"{year}-{number}",
            "placed_at": f"{year}-{number:02}-15T12:00:00Z",
            "title": TITLES[(year + number) % len(TITLES)],
            "status": "returned" if changed and (year, number) == (2025, 3) else "delivered",
            "cents": 1999 * number + year,
        }
        for year, count in {2022: 4, 2024: 7, 2025: 3 + changed}.items()
        for number in range(1, count + 1)
    ]


def dollars(cents: int) -> str:
    return f"${cents // 100:,}.{cents % 100:02}"


class Shop(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Visit)
        self.username = os.environ.get("SHOP_USERNAME", "ada")
        self.password = os.environ.get("SHOP_PASSWORD", "example-password-1")
        self.mood = os.environ.get("PDPP_STAND_IN", "accepts")  # `pdpp verify` sets it.
        self.orders = invented_orders(changed="SHOP_CHANGED" in os.environ)
        self.challenges = False
        self.unlisted: set[str] = set()  # Orders that the summary counts and the pages lack.
        self.requests: list[str] = []

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def ticket(self, stage: str) -> str:
        return hashlib.sha256(f"{stage} {self.username} {self.password}".encode()).hexdigest()


class Visit(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        shop, url = self.server, urlsplit(self.path)
        shop.requests.append(f"GET {self.path}")
        if url.path == "/login":
            self.form("username", "password")
        elif url.path == "/code":
            self.form("code")
        elif url.path == "/challenge":
            self.page('<form method="post" id="challenge"><button autofocus>I am a person</button>')
        elif not (self.holds("session") and shop.mood == "accepts"):
            self.redirect("/login")
        elif url.path == "/orders":
            query = dict(parse_qsl(url.query))
            self.orders(int(query["year"]), int(query.get("page", 1)))
        else:
            years = [int(order["placed_at"][:4]) for order in shop.orders]
            self.page(
                "".join(
                    f'<a class="year" href="/orders?year={year}">{year}</a> '
                    for year in range(min(years), max(years) + 1)
                ),
                shop.username,
            )

    def do_POST(self) -> None:
        shop = self.server
        shop.requests.append(f"POST {self.path}")
        sent = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        is_owner = sent == {"username": shop.username, "password": shop.password}
        if self.path == "/login" and is_owner and shop.mood != "refuses":
            self.redirect("/code", "password")
        elif self.path == "/code" and self.holds("password") and sent.get("code") == CODE:
            self.redirect(*(("/challenge", "code") if shop.challenges else ("/", "session")))
        elif self.path == "/challenge" and self.holds("code"):
            self.redirect("/", "session")
        else:
            self.page('<p role="alert">That is not right.</p>')

    def orders(self, year: int, page: int) -> None:
        shop = self.server
        placed = [order for order in shop.orders if order["placed_at"].startswith(str(year))]
        listed = [order for order in placed if order["id"] not in shop.unlisted]
        spent = dollars(sum(order["cents"] for order in placed))
        body = f'<p><b id="count">{len(placed)}</b> orders, <b id="spent">{spent}</b></p><ul>'
        for order in listed[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
            body += (
                f'<li class="order"><b class="number">{order["id"]}</b>'
                f' <time datetime="{order["placed_at"]}">{order["placed_at"][:10]}</time>'
                f' <span class="title">{escape(order["title"])}</span>'
                f' <i class="status">{order["status"]}</i>'
                f' <span class="total">{dollars(order["cents"])}</span></li>'
            )
        more = f'<a rel="next" href="/orders?year={year}&amp;page={page + 1}">Next</a>'
        self.page(f"{body}</ul>{more if page * PAGE_SIZE < len(listed) else ''}", shop.username)

    def form(self, *names: str) -> None:
        fields = "".join(
            f'<p><label>{name.title()} <input name="{name}" autocomplete="off"'
            f' type="{"password" if name == "password" else "text"}"></label></p>'
            for name in names
        )
        self.page(f'<form method="post">{fields}<button>Continue</button></form>')

    def page(self, body: str, owner: str | None = None) -> None:
        greeting = f'<p>Hello, <b id="owner">{escape(owner)}</b></p>' if owner else ""
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        head = '<!doctype html><title>Example shop</title><link rel="icon" href="data:,">'
        self.wfile.write(f"{head}<h1>Example shop</h1>{greeting}{body}".encode())

    def redirect(self, path: str, passed: str | None = None) -> None:
        self.send_response(303)
        self.send_header("Location", path)
        if passed:
            cookie = f"shop={self.server.ticket(passed)}; HttpOnly; Max-Age={SESSION_SECONDS}"
            self.send_header("Set-Cookie", cookie)
        self.end_headers()

    def holds(self, stage: str) -> bool:
        cookie = SimpleCookie(self.headers.get("Cookie", "")).get("shop")
        return cookie is not None and cookie.value == self.server.ticket(stage)

    def log_message(self, format: str, *args: Any) -> None:
        """`Shop.requests` is the log."""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8642)
    parser.add_argument("--challenge", action="store_true", help="end the login with a manual step")
    arguments = parser.parse_args()
    with Shop(arguments.port) as server:
        server.challenges = arguments.challenge
        print(json.dumps({"options": {"base_url": server.url}}), flush=True)
        print(f"The code is always {CODE}. Stop the shop with Ctrl-C.", file=sys.stderr)
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            sys.exit(0)
