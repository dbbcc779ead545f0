"""The example of docs/debugging.md: a chat source starts to send a kind of message that is lost."""

from contextlib import contextmanager

from tests.support import TEXT, record, state, stream

MESSAGES = stream(
    "messages",
    required=["id", "content"],
    when="sent_at",
    fields={"role": TEXT, "content_type": TEXT, "content": TEXT},
)
_LINES = ["Plan a week in Lisbon.", "Start in Alfama.", "And if it rains?", "Try the tile museum."]
ASKS_FOR_A_CODE = """
    start()
    send(record("a", text="before"), state(1))
    send({"type": "INTERACTION", "request_id": "q", "kind": "otp", "timeout_seconds": 300,
          "message": "Enter the code that the bank has sent you."})
    send(record("b", text=f"{len(hear()['data']['code'])} digits"), done(2))
"""


@contextmanager
def serving(bench, port=0, **options):
    """The address that `pdpp sandbox` prints. It must stop cleanly on SIGTERM."""
    server = bench.start("sandbox", "--port", port, **options)
    try:
        yield server.stdout.readline().split()[-1]
    finally:
        server.terminate()
        _, errors = server.communicate(timeout=120)
    assert (server.returncode, errors) == (0, "")


def message(number, content_type="text", **changes):
    data = {
        "role": "assistant" if number % 2 else "user",
        "content_type": content_type,
        "content": None if content_type == "thoughts" else _LINES[number % 4],
        "sent_at": f"{2023 + number // 100}-03-{number % 28 + 1:02}T09:30:00Z",
    }
    return record(f"m{number}", "messages", **data | changes)


def lose_thoughts(bench):
    """Two good runs, then one that succeeds without the text of its thoughts. Returns that."""
    chat = bench.add(MESSAGES, name="chat", top={"display_name": "Chat", "version": "1.0.0"})
    chat.send(*map(message, range(240)), state(240, "messages"))
    chat.send(*map(message, range(240, 300)), state(300, "messages"))
    kinds = {n: "thoughts" if n % 6 == 5 else "text" for n in range(300, 372)}
    return chat.send(*(message(n, kind) for n, kind in kinds.items()), state(372, "messages"))
