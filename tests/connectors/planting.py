"""Plants new sentences at seeded, random places in a sample. Each must then land somewhere.

One sync can look for many, so a test plants dozens and stays quick.
"""

import json
import random
from copy import deepcopy

WORDS = ("heron", "kiln", "marrow", "orchard", "quince", "sluice", "tallow", "wicket")


class Planter:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.planted = {}  # Where each sentence was put.

    def sentence(self, where):
        """A new sentence, for a place that the caller makes: a column, a MIME part, a file."""
        text = f"The {' '.join(self.random.sample(WORDS, 3))} is number {len(self.planted)} here"
        self.planted[text] = where
        return text

    def name(self):
        """A key, type or column that no source has."""
        return "_".join(self.random.sample(WORDS, 3))

    def in_json(self, root, count, *, avoid=lambda path, value: False, type_keys=("type",)):
        """Change `root` in place: new keys, new nested objects, and list items of a new type.

        `avoid(path, value)` names what is left out on purpose, with all that is under it.
        """
        objects = list(_objects(root, (), None, avoid))
        for path, target, siblings in self.random.choices(objects, k=count):
            name, where = self.name(), ".".join(map(str, path))
            type_key = next((key for key in type_keys if key in target), None)
            form = self.random.choice(("key", "nested", "item" if siblings and type_key else "key"))
            if form == "item":
                siblings.append({type_key: name, self.name(): self.sentence(f"beside {where}")})
            elif name not in target:
                text = self.sentence(f"{where}.{name}")
                target[name] = text if form == "key" else [{self.name(): text}]
        return root

    def in_json_lines(self, content, count, **options):
        """`in_json` for the bytes of a log. Lines that are no JSON stay as they are."""
        lines = [_parsed(line) for line in content.splitlines(keepends=True)]
        before = deepcopy(lines)
        if any(isinstance(line, dict) for line in lines):
            self.in_json(lines, count, **options)
        written = content.splitlines(keepends=True)
        kept = [
            raw if old == new else _line(new)
            for raw, old, new in zip(written, before, lines, strict=False)
        ]
        return b"".join([*kept[:1], *map(_line, lines[len(before) :]), *kept[1:]])

    def lost(self, connection):
        """The places whose sentences are in no row."""
        assert self.planted
        lake = json.dumps(connection.lake)
        return [where for text, where in self.planted.items() if text not in lake]


def _objects(value, path, siblings, avoid):
    if avoid(path, value):
        return
    if isinstance(value, dict):
        yield path, value, siblings
        for key, item in value.items():
            yield from _objects(item, (*path, key), None, avoid)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _objects(item, (*path, position), value, avoid)


def _parsed(line):
    try:
        return json.loads(line)
    except ValueError:
        return None


def _line(value):
    return json.dumps(value).encode() + b"\n"


def unrecognised(connection):
    """The rows that `input_understood` would report: (path, record_key, value), sorted."""
    rows = connection.rows("unrecognised", counted_only=False)
    return sorted(((row["path"], row["record_key"], row["value"]) for row in rows), key=str)
