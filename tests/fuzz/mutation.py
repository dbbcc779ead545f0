"""Damage to a sound input, along its own structure: values, lines, tokens and bytes."""

import re

LONG_BYTES = 100_000
_VALUE = re.compile(rb'"(?:[^"\\\n]|\\.){0,200}"|[-+$]?\d[\d.,/:-]*|\w+')
_TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)
_AWKWARD = [
    *(b"", b" ", b"\t", b"\r", b"\n", b"\r\n", b"\0", b"\xff", b"\xef\xbb\xbf", b"\xed\xa0\x80"),
    *(b"0", b"-1", b"00", b"99", b"1e999", b"9" * 19, b"9" * 20, b"9" * 400, b"9" * 5000),
    *(bytes([mark]) for mark in b"\"'\\,;:.=<>()[]{}&*-$"),
    *(text.encode() for text in ("é", "²", "٣", "１", "İ", "ß", "🙂", "\u2028", "\x85", "\xa0")),
]


def mutate(rng, seeds, words, changes):
    """One of `seeds` after up to `changes` changes. `words` mean something in their format."""
    data = rng.choice(seeds)

    def word():
        return rng.choice(words if rng.random() < 0.6 else _AWKWARD)

    for _ in range(rng.randint(1, changes)):
        change = rng.choices(list(_CHANGES), list(_CHANGES.values()))[0]
        data = change(rng, data, word, rng.choice(seeds))
    return _repeat(rng, data, word) if rng.random() < 0.15 else data


def pieces(rng, data):
    """`data`, cut at random places into a few hundred pieces at most."""
    cuts = sorted(rng.sample(range(len(data)), min(len(data), rng.choice([1, 8, 300]))))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True) if a < b]


def _span(rng, data, unit):
    start = rng.randint(0, len(data))
    start = max(data.rfind(b"\n", 0, start) + 1, start - 2000)  # Where no string is open.
    spans = [found.span() for found in unit.finditer(data, start, _line_end(data, start))]
    return rng.choice(spans) if spans else (start, start)


def _line_end(data, start):
    return min(data.find(b"\n", start) + 1 or len(data), start + 4000)


def _replace_value(rng, data, word, other):
    start, end = _span(rng, data, _VALUE)
    borrowed = other[slice(*_span(rng, other, _VALUE))]
    return data[:start] + (word() if rng.random() < 0.8 else borrowed) + data[end:]


def _replace_token(rng, data, word, _):
    start, end = _span(rng, data, _TOKEN)
    return data[:start] + word() + data[rng.choice([start, end]) :]


def _change_digit(rng, data, *_):
    start, end = _span(rng, data, re.compile(rb"\d"))
    return data[:start] + b"%d" % rng.randrange(10) + data[end:]


def _move_lines(rng, data, word, other):
    lines = data.splitlines(keepends=True)
    donor = rng.choice([lines, other.splitlines(keepends=True), [word() + b"\n"]])
    at, source = rng.randint(0, len(lines)), rng.randint(0, max(len(donor) - 1, 0))
    lines[at : at + rng.randrange(3)] = donor[source : source + rng.randrange(4)]
    return b"".join(lines)


def _flip_byte(rng, data, *_):
    at = rng.randint(0, len(data))
    return data[:at] + rng.randbytes(1) + data[at + 1 :]


def _cut(rng, data, *_):
    at = rng.randint(0, len(data))
    return data[:at] + data[rng.choice([len(data), at + rng.randrange(40)]) :]


def _repeat(rng, data, word):
    """A long run of one short piece, on which a quadratic parser stalls."""
    start, end = _span(rng, data, _TOKEN)
    line = data[start : _line_end(data, start)]
    piece = rng.choice([word(), word() + word(), data[start:end], data[start : end + 8], line])
    # A short run passes a limit on a line's length, and still stalls a pattern that is worse.
    times = rng.choice([800, LONG_BYTES]) // (len(piece) or 1)
    if b"\n" in piece or b"\r" in piece:
        times = min(times, 10_000)  # A row costs far more than a byte.
    return data[:start] + piece * times + data[start:]


_CHANGES = {
    _replace_value: 8,
    _replace_token: 4,
    _change_digit: 3,
    _move_lines: 4,
    _flip_byte: 1,
    _cut: 1,
}
