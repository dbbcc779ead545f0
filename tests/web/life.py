"""A small home for the owner's pages: the built-in manifests, and rows that a test can name."""

import base64
import html
import json
import re

from starlette.testclient import TestClient

from pdpp_pipeline.home.settings.connection import BUILT_IN
from pdpp_pipeline.store.blobs import BlobStore
from pdpp_pipeline.web.app import make_app
from tests.joins import money
from tests.support import record, skip

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PAGE_AS_FILE = b"<script>document.title = 'ran'</script>"
NEWSLETTER = """<html><head><title>Unseen</title><style>body { display: none }</style>
<link rel=stylesheet href="http://elsewhere.test/a.css"><base href="http://elsewhere.test/">
<meta http-equiv=refresh content="0;url=http://elsewhere.test/"></head>
<body onload="document.title = 'ran'"><script>document.title = 'ran'</script>
<p id=main class=top style="position: fixed; background: url(http://elsewhere.test/b)">Bring boots.
<img src="cid:map" alt="The map"><img src="http://elsewhere.test/c.png" onerror="document.title=1">
<img src="/pdpp/health"><iframe src="http://elsewhere.test/"></iframe>
<a href="javascript:document.title = 'ran'">Click</a> <a href="https://trail.example/">Trail</a>
<form action="/pdpp/matches" method=post><button>Send</button></form>
<svg><image href="http://elsewhere.test/d"/></svg><blockquote>Earlier words</blockquote>"""
ORIGIN = "http://127.0.0.1:3001"
LONG_THREAD = 120


def like(bench, key):
    """A scripted connection with the streams and the meanings of a built-in one."""
    manifest = json.loads((BUILT_IN / key / "manifest.json").read_text())
    top = {name: manifest[name] for name in ("display_name", "x_pdpp_meanings")}
    return bench.add(*manifest["streams"], name=key, top=top)


def mail(key, thread, at, subject, text, sender="Bo Tester", body_html=None, **more):
    address = f"{sender.split()[0].lower()}@example.org"
    to = [{"name": "Ada Sample", "email": "ada@example.org"}]
    fields = {"from_name": sender, "from_email": address, "to": to, "snippet": text[:20]} | more
    body = {"body_text": text, "body_html": body_html, "message_received_at": at}
    return [
        record(key, "messages", thread_id=thread, received_at=at, subject=subject, **fields),
        record(key, "message_bodies", message_id=key, **body),
    ]


def stored(source, key, content, media_type):
    digest, size = BlobStore(source.bench.home, source.name).put([content], "attachments", key)
    blob = {"blob_id": f"blob_sha256_{digest}", "mime_type": media_type, "size_bytes": size}
    return {"blob_ref": blob, "content_type": media_type}


def add_mail(bench):
    gmail, at = like(bench, "gmail"), "2024-12-31T23:30:00Z"
    files = {
        "map": {"filename": "map.png", "content_id": "<map>"}
        | stored(gmail, "map", PNG, "image/png"),
        "page": {"filename": "../../.plan.html"} | stored(gmail, "page", PAGE_AS_FILE, "text/html"),
        "lost": {"filename": "lost.pdf", "size_bytes": 2000},
    }
    reply = "Boots it is. \x1b[2J<b>Really.</b>\n> Bring boots."
    gmail.send(
        *mail("m1", "hike", at, "The hike", "Bring boots.", body_html=NEWSLETTER),
        *mail(
            "m2", "hike", "2025-03-02T08:00:00Z", "Re: The hike", reply, "Ada Sample", is_sent=True
        ),
        *mail("m3", "tax", "2025-03-14T10:00:00Z", "Tax", "Old boots are no expense.", "Cy Quill"),
        *(
            record(key, "attachments", message_id="m1", message_received_at=at, **fields)
            for key, fields in files.items()
        ),
        record("hike", "threads", subject="The hike", first_message_date=at),
    )
    return gmail


def add_slack(bench):
    def said(number, text, **more):
        at = f"2025-03-14T{11 + number // 60}:{number % 60:02}:00Z"
        fields = {"channel_id": "C1", "user_id": "U1", "ts": str(number), "sent_at": at} | more
        return record(f"C1:{number}", "messages", text=text, **fields)

    like(bench, "slack").send(
        record("U1", "users", real_name="Bo Tester", email="bo@example.org"),
        record("U2", "users", real_name="Di Potter"),
        record("C1", "channels", name="kiln"),
        said(0, "<@U2> *glaze* &amp; fire in <#C1>, see <https://pots.example|notes> :fire:"),
        *(said(n, f"Reply {n}.", thread_ts="0") for n in range(1, LONG_THREAD)),
        said(LONG_THREAD, "Lunch?", user_id="U2"),
        record("r", "reactions", message_id="C1:0", user_id="U2", emoji="+1"),
    )


def add_chat(bench):
    chatgpt = like(bench, "chatgpt")

    def said(key, parent, role, content, minute, current=True):
        fields = {"conversation_id": "c", "parent_id": parent, "role": role, "content": content}
        at = minute and f"2025-04-01T09:{minute:02}:00Z"
        return record(key, "messages", create_time=at, on_current_branch=current, **fields) | {
            "key": ["c", key]
        }

    chatgpt.send(
        record("c", "conversations", title="Sourdough timing"),
        said("last", "tool", "assistant", "**Overnight.**\n```python\nimport time\n```", 2),
        said("system", "root", "system", "Be brief.", None),
        said("ask", "system", "user", "[asset:file-service://file-1]\nHow long?", 3),
        said("first", "ask", "assistant", "Four hours.", 4, current=False),
        said("tool", "ask", "tool", "Searched the web.", None),
        record(
            "file-1", "attachments", filename="dough.png", **stored(chatgpt, "f", PNG, "image/png")
        ),
    )


def add_money(bench):
    """Two orders fit the charges of 25.00 equally well but for their days, so both are likely."""
    gap = {"since": "2025-02-01", "until": "2025-03-01"}
    money.add_bank(bench).send(
        money.row(-40, -1200, "JUNIPER COFFEE"),
        money.row(1, -2500, "RIVER SHOP", key="charge"),
        money.row(3, -2500, "RIVER SHOP"),
        money.row(4, 90000, "PAYROLL"),
        money.row(5, -700, "RAMEN", on="2222", currency="JPY"),
        skip("period_not_covered", time_range=gap),
    )
    money.add_shop(bench).send(*money.order("A", (1, 2500)), *money.order("B", (3, 2500)))


class Visitor(TestClient):
    def __init__(self, home):
        super().__init__(make_app(home, 3001, "token"), f"{ORIGIN}/pdpp/")
        self.cookies.set("pdpp_sandbox_3001", "token")

    def page(self, path, status=200):
        response = self.get(ORIGIN + path if path.startswith("/") else path)
        assert response.status_code == status, (path, words(response.text))
        return response.text

    def follow(self, page, label):
        links = re.findall(r'(?s)<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', page)
        return self.page(next(html.unescape(to) for to, text in links if label in words(text)))

    def press(self, page, label):
        form = next(f for f in re.findall(r"(?s)<form.*?</form>", page) if f">{label}<" in f)
        fields = re.findall(r'name="(\w+)" value="([^"]*)"', form)
        data = {name: html.unescape(value) for name, value in fields}
        return self.post("matches", data=data, headers={"Origin": ORIGIN}).text


def words(page):
    without_tags = re.sub(r"<[^>]+>", " ", re.sub(r"</?(code|mark|strong)>|`", "", page))
    return " ".join(html.unescape(without_tags).split())
