"""What every built-in connector shares. `docs/kit.md` is the guide."""

from .archives import Entry, Limits, walk
from .errors import Failure, InputError
from .files import InputFile
from .index import Index, open_index
from .json_items import Item, json_items
from .process import main
from .rows import Row, Rows
from .run import Run
from .shapes import ByType, Each, Shape
from .sources import Source, read_sources
from .text import decode_text, open_text
from .times import iso_from_epoch, parse_instant
from .unrecognised import Reading
from .wire import Json, Total, encode

__all__ = [
    "ByType",
    "Each",
    "Entry",
    "Failure",
    "Index",
    "InputError",
    "InputFile",
    "Item",
    "Json",
    "Limits",
    "Reading",
    "Row",
    "Rows",
    "Run",
    "Shape",
    "Source",
    "Total",
    "decode_text",
    "encode",
    "iso_from_epoch",
    "json_items",
    "main",
    "open_index",
    "open_text",
    "parse_instant",
    "read_sources",
    "walk",
]
