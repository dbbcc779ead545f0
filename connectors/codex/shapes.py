"""All that Codex's files are known to hold. Anything else is unrecognised."""

from ..kit import ByType, Shape

_TEXT = Shape("type text", left_out={"marks in the text": "annotations"})
_MEDIA = Shape("type", left_out={"the bytes": "image_url audio_url detail"})
_PART = ByType(
    "type",
    {
        **dict.fromkeys((None, "text", "input_text", "output_text"), _TEXT),
        **dict.fromkeys(("input_image", "input_audio"), _MEDIA),
    },
)
# In an output, only text and images are taken apart. Other parts land as JSON.
OUTPUT_PART = ByType("type", {"input_image": _MEDIA}, otherwise=_TEXT)

_OF_ITEM = {
    "the API's bookkeeping": "id status phase end_turn namespace metadata "
    "internal_chat_message_metadata_passthrough"
}
_ITEMS: dict[str | None, Shape] = {
    "message": Shape("type role content", inside={"content": _PART}, left_out=_OF_ITEM),
    "function_call": Shape("type name call_id", whole="arguments", left_out=_OF_ITEM),
    "custom_tool_call": Shape("type name call_id", whole="input", left_out=_OF_ITEM),
    "local_shell_call": Shape("type call_id", whole="action", left_out=_OF_ITEM),
    "function_call_output": Shape("type name call_id", whole="output", left_out=_OF_ITEM),
    "custom_tool_call_output": Shape("type name call_id", whole="output", left_out=_OF_ITEM),
    "reasoning": Shape(
        "type", left_out=_OF_ITEM | {"the model's reasoning": "summary content encrypted_content"}
    ),
    "web_search_call": Shape("type", left_out=_OF_ITEM | {"a web search": "action"}),
}
_OTHER_ITEMS = {
    "tools that give no row": "tool_search_call tool_search_output image_generation_call",
    "between agents": "agent_message",
    "the tool's state": "compaction compaction_summary context_compaction ghost_snapshot",
}
ITEM = ByType("type", _ITEMS, left_out=_OTHER_ITEMS)

_COPY = {"a copy of an item": "message"}
_EVENT = ByType(
    "type",
    {
        "user_message": Shape(
            "type",
            left_out=_COPY
            | {"its parts": "kind images local_images text_elements audio local_audio client_id"},
        ),
        "agent_message": Shape("type", left_out=_COPY | {"its marks": "phase memory_citation"}),
        "token_count": Shape("type", left_out={"token counts": "info rate_limits"}),
    },
    left_out={
        "a copy of an item": "item_completed agent_reasoning agent_reasoning_raw_content "
        "exec_command_end patch_apply_end mcp_tool_call_end web_search_end image_generation_end "
        "view_image_tool_call dynamic_tool_call_request dynamic_tool_call_response "
        "collab_agent_spawn_end collab_agent_interaction_end collab_waiting_end collab_close_end "
        "collab_resume_end",
        "the course of a turn": "task_started task_complete turn_started turn_complete error "
        "turn_aborted thread_rolled_back context_compacted entered_review_mode undo_completed "
        "exited_review_mode sub_agent_activity guardian_assessment",
        "the thread's settings": "thread_settings_applied thread_goal_updated thread_name_updated",
    },
)
_META_KEYS = "id timestamp cwd originator cli_version model_provider forked_from_id"
_GIT = Shape("commit_hash branch repository_url")
_META_LEFT_OUT = {
    "the tool's own instructions": "instructions base_instructions dynamic_tools",
    "where it came from": "source thread_source session_id parent_thread_id agent_nickname "
    "agent_role agent_path history_base history_mode memory_mode multi_agent_version "
    "subagent_history_start_ordinal context_window selected_capability_roots",
}
_META = Shape(_META_KEYS, inside={"git": _GIT}, left_out=_META_LEFT_OUT)
_TURN = Shape(
    left_out={
        "a turn's settings": "turn_id trace_id cwd workspace_roots current_date timezone model "
        "approval_policy approvals_reviewer sandbox_policy file_system_sandbox_policy network "
        "permission_profile active_permission_profile personality collaboration_mode effort "
        "summary user_instructions developer_instructions final_output_json_schema "
        "truncation_policy realtime_active multi_agent_version multi_agent_mode comp_hash"
    }
)
_COMPACTED = Shape(
    left_out={"copies and a summary of earlier items": "message replacement_history"}
)


def _envelope(payload: Shape) -> Shape:
    return Shape("type timestamp ordinal", inside={"payload": payload}, left_out=_OF_ITEM)


LINE = ByType(
    "type",
    {
        "session_meta": _envelope(_META),
        "response_item": _envelope(ITEM),
        "event_msg": _envelope(_EVENT),
        "turn_context": _envelope(_TURN),
        "compacted": _envelope(_COMPACTED),
        # The legacy form: a header, markers, and items without an envelope.
        None: Shape(f"{_META_KEYS} record_type", inside={"git": _GIT}, left_out=_META_LEFT_OUT),
        **_ITEMS,
    },
    left_out=_OTHER_ITEMS
    | {
        "between agents, or by voice": "inter_agent_communication realtime_item "
        "inter_agent_communication_metadata",
        "the tool's view of its surroundings": "world_state security_risk_score token_usage_record",
    },
)
HISTORY = Shape("session_id", left_out={"a copy of the prompt": "ts text"})
NAME = Shape("id thread_name updated_at")
THREAD = Shape(
    "id name title rollout_path created_at updated_at created_at_ms updated_at_ms cwd archived "
    "cli_version model_provider git_sha git_branch git_origin_url first_user_message tokens_used "
    "sandbox_policy approval_mode",
    left_out={
        "a copy of the first prompt": "preview",
        "where it came from": "source thread_source originator agent_nickname agent_role "
        "agent_path has_user_event",
        "its settings and its place in the list": "model reasoning_effort memory_mode "
        "history_mode archived_at recency_at recency_at_ms is_pinned",
    },
)
