"""An invented shop on loopback: a password, then a code, then orders by year."""

import argparse
import hashlib
import os
import sys
from html import escape
from typing import Any

from pdpp_pipeline.connectors.kit.browser.stand_in import Reply, Request, StandIn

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


class Shop(StandIn):
    """Unlike the kit's stand-ins it has a real login, so its session is a cookie."""

    def __init__(self, port: int = 0) -> None:
        super().__init__(port)
        self.signed_in = True
        self.username = os.environ.get("SHOP_USERNAME", "ada")
        self.password = os.environ.get("SHOP_PASSWORD", "example-password-1")
        self.orders = invented_orders(changed="SHOP_CHANGED" in os.environ)
        self.challenges = False
        self.cookie_life = f"; Max-Age={SESSION_SECONDS}"
        self.unlisted: set[str] = set()  # Orders that the summary counts and the pages lack.

    def page(self, request: Request) -> Reply:
        if request.method == "POST":
            return self._log_in(request)
        if request.path == "/login":
            return self.sign_in_page(request)
        if self._holds(request, "password"):
            return _form("/code", "code")
        if self._holds(request, "code"):
            button = "<button autofocus>I am a person</button>"
            return _page(f'<form method="post" action="/challenge" id="challenge">{button}</form>')
        if not (self._holds(request, "session") and self.mode == "accepts"):
            return Reply.redirect("/login")
        if request.path == "/orders":
            return self._orders(int(request.query["year"]), int(request.query.get("page", 1)))
        years = [int(order["placed_at"][:4]) for order in self.orders]
        links = (
            f'<a class="year" href="/orders?year={year}">{year}</a> '
            for year in range(min(years), max(years) + 1)
        )
        return _page("".join(links), self.username)

    def sign_in_page(self, request: Request) -> Reply:
        return _form("/login", "username", "password")

    def _log_in(self, request: Request) -> Reply:
        is_owner = request.form == {"username": self.username, "password": self.password}
        is_code = request.form.get("code") == CODE
        if request.path == "/login" and is_owner and self.mode != "refuses":
            passed = "password"
        elif request.path == "/code" and self._holds(request, "password") and is_code:
            passed = "code" if self.challenges else "session"
        elif request.path == "/challenge" and self._holds(request, "code"):
            passed = "session"
        else:
            return _page('<p role="alert">That is not right.</p>')
        cookie = f"{self._cookie(passed)}; HttpOnly{self.cookie_life}"
        return Reply("", 303, {"Location": "/", "Set-Cookie": cookie})

    def _orders(self, year: int, page: int) -> Reply:
        placed = [order for order in self.orders if order["placed_at"].startswith(str(year))]
        listed = [order for order in placed if order["id"] not in self.unlisted]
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
        body += f"</ul>{more if page * PAGE_SIZE < len(listed) else ''}"
        return _page(body, self.username)

    def _cookie(self, stage: str) -> str:
        ticket = hashlib.sha256(f"{stage} {self.username} {self.password}".encode()).hexdigest()
        return f"shop={ticket}"

    def _holds(self, request: Request, stage: str) -> bool:
        return self._cookie(stage) in request.headers.get("Cookie", "")


def _form(action: str, *names: str) -> Reply:
    fields = "".join(
        f'<p><label>{name.title()} <input name="{name}" autocomplete="off" autofocus'
        f' type="{"password" if name == "password" else "text"}"></label></p>'
        for name in names
    )
    return _page(f'<form method="post" action="{action}">{fields}<button>Continue</button></form>')


def _page(body: str, owner: str | None = None) -> Reply:
    greeting = f'<p>Hello, <b id="owner">{escape(owner)}</b></p>' if owner else ""
    return Reply(f"<!doctype html><title>Example shop</title><h1>Example shop</h1>{greeting}{body}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8642)
    parser.add_argument("--challenge", action="store_true", help="end the login with a manual step")
    arguments = parser.parse_args()
    shop = Shop(arguments.port)
    shop.challenges = arguments.challenge
    print(f"The code is always {CODE}. Stop the shop with Ctrl-C.", file=sys.stderr)
    shop.main()
