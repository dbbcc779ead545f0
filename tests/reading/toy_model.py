"""An embedding model in the real formats, so small that it is written here.

The words of a topic have one vector, and all other words have nearly none.
"""

import json

import numpy as np

TOPICS = [
    "bread sourdough loaf dough oven",
    "flight airport plane boarding",
    "doctor dentist toothache clinic",
    "puppy dog leash kennel",
]
WIDTH = 96


def _field(number, *parts):
    """Of a protocol buffer: a number, or the bytes of a text or a message."""
    if isinstance(parts[0], int):
        return _varint(number << 3) + _varint(parts[0])
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def write_model(folder, seed=0):
    topics = np.random.default_rng(seed).standard_normal((len(TOPICS) + 1, WIDTH))
    words = {"[UNK]": topics[-1] / 20}
    words |= {word: topics[n] for n, topic in enumerate(TOPICS) for word in topic.split()}
    table = np.array(list(words.values()), "<f4")

    def tensor(name, element_type):
        return _field(1, name) + _field(2, _field(1, _field(1, element_type)))

    dimensions = (_field(1, size) for size in table.shape)
    graph = [
        _field(
            1, _field(1, "table"), _field(1, "input_ids"), _field(2, "out"), _field(4, "Gather")
        ),
        _field(2, "toy"),
        _field(5, *dimensions, _field(2, 1), _field(8, "table"), _field(9, table.tobytes())),
        _field(11, tensor("input_ids", 7)),
        _field(12, tensor("out", 1)),
    ]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: number for number, word in enumerate(words)},
        },
    }
    folder.mkdir()
    (folder / "model.onnx").write_bytes(_field(1, 8) + _field(7, *graph) + _field(8, _field(2, 13)))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
