"""All that a transcript's lines are known to hold. Anything else is unrecognised."""

from ..kit import ByType, Shape

CALLS = frozenset(("tool_use", "server_tool_use", "mcp_tool_use"))
_TOOLS = (
    *("", "advisor_", "mcp_", "web_search_", "web_fetch_", "tool_search_"),
    *("code_execution_", "bash_code_execution_", "text_editor_code_execution_"),
)
RESULTS = frozenset(f"{tool}tool_result" for tool in _TOOLS)

_CACHE = {"a hint for the API's cache": "cache_control"}
_TEXT = Shape("type text", left_out=_CACHE | {"marks in the text": "citations"})
_MEDIA = Shape(
    "type",
    inside={"source": Shape(left_out={"the bytes, or their address": "type media_type data url"})},
    left_out=_CACHE | {"the file's name": "title"},
)
_CALL = Shape("type id name", whole="input", left_out=_CACHE | {"who ran it": "caller server_name"})
_RESULT = Shape(
    "type tool_use_id", whole="content", left_out=_CACHE | {"how it ran": "is_error caller"}
)
BLOCK = ByType(
    "type",
    {
        None: _TEXT,
        "text": _TEXT,
        "image": _MEDIA,
        "document": _MEDIA,
        "thinking": Shape("type", left_out={"the model's thinking": "thinking signature"}),
        "redacted_thinking": Shape("type", left_out={"encrypted": "data"}),
        **dict.fromkeys(CALLS, _CALL),
        **dict.fromkeys(RESULTS, _RESULT),
    },
)
# In a result, only text and media are taken apart. Other blocks land as JSON.
RESULT_BLOCK = ByType("type", {"image": _MEDIA, "document": _MEDIA}, otherwise=_TEXT)

_USAGE = Shape(
    left_out={
        "token counts": "input_tokens output_tokens cache_creation_input_tokens cache_creation "
        "cache_read_input_tokens output_tokens_details server_tool_use iterations",
        "how it was served": "service_tier inference_geo speed",
    }
)
_MESSAGE = Shape(
    "role content",
    inside={"content": BLOCK, "usage": _USAGE},
    left_out={
        "about the API's reply": "id type model stop_reason stop_sequence stop_details container "
        "context_management diagnostics"
    },
)
_COMMON = (
    "type uuid parentUuid sessionId timestamp cwd gitBranch version userType entrypoint "
    "isSidechain agentId"
)
_CONTEXT = "slug promptId logicalParentUuid isMeta teamName agentName forkedFrom sessionKind"


def _line(own_keys: dict[str, str], read: str = "", whole: str = "", **inside: Shape) -> Shape:
    left_out = own_keys | {"links and labels of the tool's own": _CONTEXT}
    return Shape(f"{_COMMON} {read}", whole=whole, inside=inside, left_out=left_out)


_USER = {
    "a copy of the result or the prompt": "toolUseResult mcpMeta planContent",
    "the tool's state": "thinkingMetadata todos permissionMode imagePasteIds origin promptSource "
    "isCompactSummary isVisibleInTranscriptOnly summarizeMetadata sourceToolAssistantUUID "
    "sourceToolUseID",
}
_ASSISTANT = {
    "about the API's reply": "requestId costUSD durationMs isApiErrorMessage error apiError "
    "apiErrorStatus errorDetails advisorModel effort",
    "what led to it": "attributionAgent attributionSkill attributionPlugin attributionMcpServer "
    "attributionMcpTool",
}
_SYSTEM = {
    "the tool's own notices": "subtype content level toolUseID compactMetadata url durationMs "
    "microcompactMetadata messageCount error cause retryInMs retryAttempt maxRetries hookCount "
    "hookInfos hookErrors hookAdditionalContext preventedContinuation stopReason hasOutput"
}
LINE = ByType(
    "type",
    {
        "user": _line(_USER, "message", message=_MESSAGE),
        "assistant": _line(_ASSISTANT, "message", message=_MESSAGE),
        "attachment": _line({}, whole="attachment"),
        "system": _line(_SYSTEM),
        "progress": _line({"copies of other lines": "data toolUseID parentToolUseID"}),
        "summary": _line({"a title": "summary leafUuid"}),
        "last-prompt": _line({"a copy of the prompt": "lastPrompt leafUuid"}),
        "permission-mode": _line({"the tool's state": "permissionMode"}),
        "queue-operation": _line({"a copy of a prompt that waits": "operation content"}),
        "file-history-snapshot": _line({"file history": "messageId snapshot isSnapshotUpdate"}),
    },
    left_out={
        "titles and labels": "custom-title ai-title task-summary tag agent-name agent-color "
        "pr-link frame-link",
        "the tool's state": "mode agent-setting worktree-state attribution-snapshot cost-state "
        "content-replacement speculation-accept bridge-session fork-context-ref "
        "file-history-delta marble-origami-commit marble-origami-snapshot",
    },
)
# For an attachment whose `content` or `prompt` is taken. Any other lands whole.
ATTACHMENT = Shape(
    "type hookName toolUseID",
    left_out={
        "how a hook ran": "hookEvent command stdout stderr exitCode durationMs",
        "where it came from": "filename path displayPath commandMode origin source_uuid "
        "imagePasteIds timestamp isMeta lineStart lineEnd ideName",
        "counts and names of what it lists": "itemCount skillCount isInitial names",
    },
)
HISTORY = Shape(
    "sessionId", left_out={"a copy of the prompt": "display pastedContents timestamp project"}
)
