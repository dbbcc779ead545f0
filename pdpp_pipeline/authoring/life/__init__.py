"""One coherent invented life, from a seed: real export files, with the truth beside them."""

import json
import random
from datetime import date
from pathlib import Path
from typing import Any

from pdpp_pipeline.authoring.life import agents, ai_chats, code_host, mail, workspace
from pdpp_pipeline.authoring.life.cast import Calendar, invent_cast
from pdpp_pipeline.authoring.life.money import write_money

START, END = date(2024, 7, 1), date(2025, 6, 30)


def write_life(
    folder: Path, seed: int, start: date = START, end: date = END, gap: bool = False
) -> dict[str, Any]:
    """Writes each connector's input under its name. Returns the truth, also in `truth.json`.

    With `gap`, one month of a card has no download.
    """
    chance = random.Random(seed)
    cast, calendar = invent_cast(chance), Calendar(chance, start, end)
    mail.write_takeout(folder / "gmail" / "takeout.zip", cast, calendar)
    workspace.write_export(folder / "slack" / "export.zip", cast, calendar)
    ai_chats.write_export(folder / "chatgpt" / "export.zip", cast, calendar)
    code_host.write_replies(folder / "github.json", cast, calendar)
    agents.write_homes(folder, calendar)
    friends = [person.name for person in cast.friends]
    truth = write_money(folder, seed, start, end, cast.owner.name, friends, gap)
    truth["people"] = [person.identities for person in cast.everyone]
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))
    return truth
