"""The life's Slack export."""

import json
from collections import defaultdict
from datetime import UTC
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life.cast import Calendar, Cast, Person, write_zip
from pdpp_pipeline.authoring.life.topics import topics

_CHANNELS = {"C0GENERAL": "general", "C0BACKEND": "backend"}
_THREADS = 90


def write_export(path: Path, cast: Cast, calendar: Calendar) -> None:
    chance, members = calendar.chance, [cast.owner, *cast.colleagues]
    days: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for _ in range(_THREADS):
        channel, at = chance.choice(list(_CHANNELS.values())), calendar.moment()
        _, *turns = chance.choice(topics("work"))
        speakers, root = chance.sample([*members, cast.owner], 2), f"{at.timestamp():.0f}.000100"
        for number, text in enumerate(turns):
            message = {
                "type": "message",
                "user": speakers[number % 2].slack,
                "ts": f"{at.timestamp():.0f}.000100",
                "thread_ts": root,
                "text": f"<@{speakers[0].slack}> {text}" if number == 1 else text,
            }
            replies = {} if number else {"reply_count": len(turns) - 1}
            days[f"{channel}/{at.astimezone(UTC):%Y-%m-%d}.json"].append(message | replies)
            at += calendar.pause(40)
    everyone = [person.slack for person in members]
    channels = [
        {"id": key, "name": name, "created": 1_690_000_000, "members": everyone}
        for key, name in _CHANNELS.items()
    ]
    files = {"users.json": list(map(_user, members)), "channels.json": channels, **days}
    write_zip(path, {name: json.dumps(content, indent=1) for name, content in files.items()})


def _user(person: Person) -> dict[str, Any]:
    profile = {"real_name": person.name, "display_name": person.given}
    return {
        "id": person.slack,
        "team_id": "T0TINDER1",
        "name": person.addresses[0].partition("@")[0],
        "deleted": False,
        "real_name": person.name,
        "is_bot": False,
        "profile": profile | ({"email": person.slack_email} if person.slack_email else {}),
    }
