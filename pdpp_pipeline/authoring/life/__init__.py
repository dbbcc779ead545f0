"""One coherent invented life, from a seed: real export files, with the truth beside them."""

import json
import random
from datetime import date
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life import ai_chats, code_host, mail, workspace
from pdpp_pipeline.authoring.life.cast import Calendar, invent_cast
from pdpp_pipeline.authoring.life.money import write_money

START, END = date(2024, 7, 1), date(2025, 6, 30)


def write_people(folder: Path, seed: int, start: date = START, end: date = END) -> dict[str, Any]:
    """Writes `gmail/`, `slack/`, `chatgpt/` and `github.json`. Returns who is who."""
    chance = random.Random(seed)
    cast, calendar = invent_cast(chance), Calendar(chance, start, end)
    mail.write_takeout(folder / "gmail" / "takeout.zip", cast, calendar)
    workspace.write_export(folder / "slack" / "export.zip", cast, calendar)
    ai_chats.write_export(folder / "chatgpt" / "export.zip", cast, calendar)
    code_host.write_replies(folder / "github.json", cast, calendar)
    return {
        "owner": cast.owner.name,
        "friends": [person.name for person in cast.friends],
        "people": [person.identities for person in cast.everyone],
    }


def write_life(
    folder: Path, seed: int, start: date = START, end: date = END, gap: bool = False
) -> dict[str, Any]:
    """With `gap`, one month of a card has no download. The truth is also in `truth.json`."""
    truth = write_people(folder, seed, start, end)
    truth |= write_money(folder, seed, start, end, truth["owner"], truth["friends"], gap)
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))
    return truth
