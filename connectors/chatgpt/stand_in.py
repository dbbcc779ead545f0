"""ChatGPT's API played on loopback, from public descriptions of it. All its data is invented."""

import json
from datetime import UTC, datetime

from ..kit import Json
from ..kit.browser.stand_in import Reply, Request, StandIn

_T0 = 1_750_000_000.25
_HOME = "<title>ChatGPT</title><main>What can I help with?</main>"
_SIGN_IN = "<title>Log in</title><h1>Welcome back</h1>"
CHALLENGE = Reply('<title>Just a moment...</title><form id="challenge-form"></form>', 403)
THROTTLED = Reply.json({"detail": "Too many requests"}, 429)
BROKEN = Reply.json({"detail": "Something went wrong"}, 500)
_NOT_FOUND = Reply.json({"detail": "Not found"}, 404)


def invented_chat(key: str, seconds_later: float = 0, **fields: object) -> Json:
    mapping: Json = {"root": {"message": None, "parent": None}}
    for node, parent, role in ("question", "root", "user"), ("answer", "question", "assistant"):
        content = {"content_type": "text", "parts": [f"The {node} of {key}."]}
        message = {"author": {"role": role}, "create_time": _T0, "content": content}
        mapping[node] = {"message": message, "parent": parent}
    times = {"create_time": _T0, "update_time": _T0 + seconds_later}
    tree = {"mapping": mapping, "current_node": "answer"}
    return {"id": key, "title": f"About {key}", **times, **tree, "is_archived": False, **fields}


class ChatGpt(StandIn):
    sign_in_path = "/auth/login"

    def __init__(self, chats: list[Json] | None = None) -> None:
        """Chats are given as an export has them."""
        super().__init__()
        usual = [
            invented_chat("leeks", 3),
            invented_chat("compost", 2, is_archived=True),
            invented_chat("seeds", 1, gizmo_id="g-p-allotment"),
        ]
        self.chats = {chat["id"]: chat for chat in (usual if chats is None else chats)}
        self.user, self.tokens_given = "user-gardener", 0
        self.workspace: str | None = "workspace-own"
        self.token: str | None = None
        self.too_big_for_a_batch: set[str] = set()
        self.page_size = 100
        self.memories: list[Json] = [
            {"id": "memory-1", "content": "Grows leeks.", "updated_at": "2025-06-01"}
        ]
        self.instructions: Json = {
            "about_user_message": "I keep an allotment.",
            "about_model_message": "Be brief.",
            "enabled": True,
        }
        project = {"id": "g-p-allotment", "display": {"name": "Allotment"}, "instructions": "Clay."}
        self.projects: list[Json] = [{"gizmo": {"gizmo": project}}]
        gpt = {"id": "g-pests", "display": {"name": "Pest finder"}, "instructions": "Name pests."}
        self.gpts: list[Json] = [{"resource": {"gizmo": gpt, "tools": [{"type": "browser"}]}}]
        self.shares: list[Json] = [
            {"id": "link-1", "conversation_id": "leeks", "title": "Leeks", "is_anonymous": True}
            | {"create_time": _iso(_T0)}
        ]

    def sign_in_page(self, request: Request) -> Reply:
        return Reply(_SIGN_IN)

    def signed_out(self, request: Request) -> Reply:
        """In the mode `signs_out`, the first page looks as it does to the owner."""
        if request.path == "/api/auth/session":
            return Reply.json({})
        if request.path.startswith("/backend-api/"):
            return Reply.json({"detail": "Unauthorized"}, 401)
        if request.path == "/" and self.mode == "signs_out":
            return Reply(_HOME)
        return super().signed_out(request)

    def lapse_token(self, request: Request) -> Reply:
        """A reply for `fail`."""
        self.token = None
        return self.signed_out(request)

    def page(self, request: Request) -> Reply:
        if request.path == "/api/auth/session":
            self.tokens_given += 1
            self.token = f"invented-bearer-{self.tokens_given}"
            return Reply.json({"accessToken": self.token, "user": {"id": self.user}})
        if not request.path.startswith("/backend-api/"):
            return Reply(_HOME, headers={"Set-Cookie": f"_account={self.workspace or ''}"})
        if not self.token or request.headers["Authorization"] != f"Bearer {self.token}":
            return self.signed_out(request)
        if self.workspace is None:
            return self._api(request)
        if request.path.startswith("/backend-api/accounts/check/"):
            account = {"account_id": f"id-of-{self.workspace}", "structure": "workspace"}
            return Reply.json({"accounts": {self.workspace: {"account": account}}})
        if request.headers["Chatgpt-Account-Id"] != f"id-of-{self.workspace}":
            return Reply.json({"detail": "Wrong workspace"}, 400)
        return self._api(request)

    def _api(self, request: Request) -> Reply:
        match request.method, request.path.split("/")[2:]:
            case "GET", ["conversations"]:
                archived = request.query.get("is_archived") == "true"
                chats = [
                    chat
                    for chat in self._listed()
                    if bool(chat["is_archived"]) == archived
                    and (archived or not (chat["gizmo_id"] or "").startswith("g-p-"))
                ]
                return self._by_offset(request, chats)
            case "POST", ["conversations", "batch"]:
                asked = json.loads(request.body)["conversation_ids"]
                given = (k for k in asked if k in self.chats and k not in self.too_big_for_a_batch)
                return Reply.json(list(map(self._chat, given)), 422 if len(asked) > 10 else 200)
            case "GET", ["conversation", key] if key in self.chats:
                return Reply.json(self._chat(key))
            case "GET", ["gizmos", "snorlax", "sidebar"]:
                return self._by_cursor(request, self.projects)
            case "GET", ["gizmos", "mine"]:
                return self._by_cursor(request, self.gpts)
            case "GET", ["gizmos", key, "conversations"]:
                return self._by_cursor(request, [c for c in self._listed() if c["gizmo_id"] == key])
            case "GET", ["memories"]:
                return Reply.json({"memories": self.memories})
            case "GET", ["user_system_messages"]:
                return Reply.json(self.instructions)
            case "GET", ["shared_conversations"]:
                return self._by_offset(request, self.shares)
        return _NOT_FOUND

    def _listed(self) -> list[Json]:
        stated = ("id", "title", "gizmo_id", "is_archived", "is_starred")
        return [
            {key: chat.get(key) for key in stated}
            | {key: _iso(chat[key]) for key in ("create_time", "update_time")}
            for chat in sorted(self.chats.values(), key=lambda chat: -chat["update_time"])
        ]

    def _chat(self, key: str) -> Json:
        only_listed = ("id", "gizmo_id", "is_starred")
        chat = {name: value for name, value in self.chats[key].items() if name not in only_listed}
        return chat | {"conversation_id": key}

    def _by_offset(self, request: Request, items: list[Json]) -> Reply:
        offset, limit = int(request.query["offset"]), int(request.query["limit"])
        limit = min(limit, self.page_size)
        page = {"items": items[offset : offset + limit], "limit": limit, "offset": offset}
        return Reply.json(page | {"total": len(items), "has_missing_conversations": False})

    def _by_cursor(self, request: Request, items: list[Json]) -> Reply:
        start = int(request.query.get("cursor", "0").removeprefix("at+"))
        end = start + self.page_size
        cursor = f"at+{end}" if end < len(items) else None
        return Reply.json({"items": items[start:end], "cursor": cursor})


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


if __name__ == "__main__":
    ChatGpt().main()
