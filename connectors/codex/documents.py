"""Rows from the files that are read whole: instructions, prompts, skills and rules."""

from ..kit import Json
from ..kit.log_folder import Found
from ..kit.markdown import parse_markdown, read_text
from ..kit.tool_home import ToolHome
from .layout import Document


def read_document(home: ToolHome, found: Found, document: Document) -> None:
    text = read_text(found)
    records = _rules(document.name, text) if document.stream == "rules" else [_note(document, text)]
    place = {"path": document.inner, "mtime_epoch": int(found.modified) or None}
    records = [record | place for record in records]
    home.documents.put(document.stream, document.inner, found, records, inner=document.inner)


def _note(document: Document, text: str) -> Json:
    markdown = parse_markdown(text)
    suffix = "" if document.stream == "skills" else ".md"
    kind = {"kind": "instructions"} if document.stream == "instructions" else {}
    return {
        "id": f"{document.stream}:{document.name}{suffix}",
        **kind,
        "name": markdown.text("name") or document.name,
        "description": markdown.text("description"),
        "content": markdown.body,
    }


def _rules(ruleset: str, text: str) -> list[Json]:
    rules = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]
    return [
        {
            "id": f"rules:{ruleset}:{index}",
            "ruleset": ruleset,
            "rule_text": rule,
            "rule_index": index,
        }
        for index, rule in enumerate(rules)
    ]
