"""Rows from the files that are read whole: what the owner wrote, and tool results."""

from ..kit import Json, Run, decode_text, iso_from_epoch
from ..kit.json_lines import LINE_LIMIT
from ..kit.log_folder import Found
from ..kit.markdown import parse_markdown, read_text
from ..kit.text import decode_utf8
from ..kit.tool_home import ToolHome
from .layout import Document
from .lines import PREVIEW_CHARACTERS

_TEXT_LIMIT = LINE_LIMIT // 4  # JSON can take six bytes for one, and a record has a limit too.


def read_document(home: ToolHome, found: Found, document: Document) -> None:
    if document.stream == "attachments":
        record, inner = _tool_result(home.run, found, document), None
    else:
        record, inner = _authored(found, document), document.inner
    home.documents.put(document.stream, record["id"], found, [record], inner=inner)


def _authored(found: Found, document: Document) -> Json:
    markdown, rest = parse_markdown(read_text(found)), document.rest
    if document.stream == "skills":
        own = {"id": f"skills:{rest}", "source": "user"}
    elif document.stream == "instructions":
        own = {"id": f"instructions:{rest}", "kind": document.kind}
    elif document.stream == "slash_commands":
        own = {"id": f"commands:{rest}"}
    else:
        slug = document.slug
        own = {"id": f"memory_notes:{slug}/{rest}", "project_path": slug, "note_path": rest}
    return own | {
        "name": markdown.text("name") or rest.rpartition("/")[2].removesuffix(".md"),
        "description": markdown.text("description"),
        "path": document.inner,
        "content": markdown.body,
        "frontmatter": markdown.front_matter,
        "mtime_epoch": int(found.modified) or None,
    }


def _tool_result(run: Run, found: Found, document: Document) -> Json:
    size = found.path.stat().st_size
    with found.path.open("rb") as file:
        content = file.read(_TEXT_LIMIT if size <= _TEXT_LIMIT else 4 * PREVIEW_CHARACTERS)
    text = None if _is_binary(content) else _decoded(content)
    if text is None or size > _TEXT_LIMIT:
        run.left_out("attachments", "binary_content" if text is None else "content_over_16_mib")
    return {
        "id": f"tool_result_file:{document.slug}/{document.session}/{document.rest}",
        "session_id": document.session,
        "parent_uuid": None,
        "event_type": "tool_result_file",
        "attachment_type": None,
        "hook_name": None,
        "tool_use_id": None,
        "content_preview": text and text[:PREVIEW_CHARACTERS],
        "content": text if size <= _TEXT_LIMIT else None,
        "content_bytes": size,
        "timestamp": iso_from_epoch(found.modified),
    }


def _decoded(content: bytes) -> str:
    """An early NUL, as `find -print0` writes, must not pass for UTF-16."""
    return (
        decode_utf8(content)
        if 0 in content[:2] and content[:8].count(0) < 4
        else decode_text(content)
    )


def _is_binary(content: bytes) -> bool:
    """Output can hold a NUL, or be cut inside a character. Both together are no text."""
    if b"\0" not in content or content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return False
    try:
        content.decode()
    except UnicodeDecodeError:
        return True
    return False
