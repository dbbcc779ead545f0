"""Reading a stored document that carries the version of its format."""

from typing import TypeVar

import msgspec

from pdpp_pipeline.errors import NewerFormatError, PdppError

Document = TypeVar("Document")


class _Heading(msgspec.Struct):
    version: int


def refuse_newer(version: int, supported: int, place: object) -> None:
    if version > supported:
        raise NewerFormatError(
            f"{place} was written by a newer release: its format is {version}, and this one reads"
            f" up to {supported}. Upgrade pdpp-pipeline."
        )


def decode_versioned(
    content: bytes, kind: type[Document], supported: int, place: object
) -> Document:
    """The version is read first, since a newer document may not have this shape at all."""
    try:
        refuse_newer(msgspec.json.decode(content, type=_Heading).version, supported, place)
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise PdppError(f"{place} is damaged ({error}). Restore it from a backup.") from None
