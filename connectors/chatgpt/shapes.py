"""All that an export's objects are known to hold. Anything else is unrecognised."""

from collections.abc import Callable
from functools import cache

from ..kit import ByType, Each, Shape
from ..kit.screens import screen
from ..kit.shapes import ANYTHING
from .content import TEXT_FIELDS

_ASSET = Shape(
    "content_type asset_pointer size_bytes",
    left_out={"about the bytes": "width height fovea format metadata expiry_datetime"},
)
_PART = ByType(
    "content_type",
    {
        None: Shape("text asset_pointer"),
        "audio_transcription": Shape(
            "content_type text", left_out={"about the recording": "direction decoding_id"}
        ),
        "image_asset_pointer": _ASSET,
        "audio_asset_pointer": _ASSET,
    },
    left_out={
        "a recording, whose words are in another part": "real_time_user_audio_video_asset_pointer"
    },
)
_THOUGHT = Shape(whole="summary content", left_out={"a copy in pieces": "chunks finished"})
_BESIDE_TEXT = {
    "about a page or a result": "domain snippet tether_id assets ref_id pub_date pub_timestamp "
    "crawl_date crawl_timestamp language response_format_name structured_context"
}
_CONTENT = ByType(
    "content_type",
    {
        **dict.fromkeys(
            ("text", "multimodal_text"), Shape("content_type parts", inside={"parts": _PART})
        ),
        "thoughts": Shape(
            "content_type thoughts source_analysis_msg_id", inside={"thoughts": _THOUGHT}
        ),
        **{
            kind: Shape("content_type", whole=fields, left_out=_BESIDE_TEXT)
            for kind, fields in TEXT_FIELDS.items()
        },
    },
    otherwise=ANYTHING,  # It lands as JSON.
)

_REPORT = Shape(
    inside={"content": _CONTENT},
    left_out={
        "the report's own message": "id author create_time update_time status end_turn weight "
        "recipient channel metadata"
    },
)
_WIDGET = Shape(
    inside={"report_message": _REPORT},
    left_out={"the progress of the research": "status plan step_statuses_by_plan"},
)
_APP = Shape(
    inside={
        "widget_state": _WIDGET,
        "tool_response_metadata": Shape(inside={"venus_widget_state": _WIDGET}),
    },
    left_out={"which app it is": "resolved_pineapple_uri html_asset_pointer resource_name"},
)
_METADATA = Shape(
    "model_slug",
    whole="citations",
    inside={
        "finish_details": Shape("type", left_out={"token numbers": "stop stop_tokens"}),
        "attachments": Shape(
            "id name mime_type mimeType size",
            left_out={
                "about the bytes": "width height fileSizeTokens "
                "file_token_size source library_file_id is_big_paste"
            },
        ),
        "user_context_message_data": Shape("about_user_message about_model_message"),
        "chatgpt_sdk": _APP,
    },
    left_out={
        "ids and flags": "request_id parent_id timestamp_ message_type message_source pad status "
        "is_complete is_visually_hidden_from_conversation is_user_system_message can_save "
        "voice_mode_message voice_session_id real_time_audio_has_video dictation gizmo_id "
        "default_model_slug resolved_model_slug requested_model_slug turn_exchange_id "
        "rebase_system_message rebase_developer_message model_switcher_deny async_source",
        "what a search showed": "_cite_metadata content_references search_result_groups "
        "search_queries search_model_queries safe_urls image_results sonic_classification_result "
        "search_source client_reported_search_source debug_sonic_thread_id",
        "how a tool was run": "command args kwargs aggregate_result ada_visualizations canvas "
        "invoked_plugin invoked_resource jit_plugin_data permissions pending_memory_info "
        "image_gen_title paragen_variants_info async_task_title",
        "labels on the screen": "finished_text initial_text reasoning_title reasoning_status "
        "finished_duration_sec search_display_string searched_display_string "
        "tool_invoking_message tool_invoked_message serialization_metadata",
        "what was selected beside the prompt": "system_hints selected_sources "
        "selected_github_repos selected_connector_ids developer_mode_connector_ids",
    },
)
_MESSAGE = Shape(
    "create_time end_turn recipient content",
    inside={
        "author": Shape(
            "role",
            inside={
                "metadata": Shape(left_out={"which tool": "real_author source sonicberry_model_id"})
            },
            left_out={"a tool's name": "name"},
        ),
        "content": _CONTENT,
        "metadata": _METADATA,
    },
    left_out={"ids and flags": "id update_time status weight channel"},
)
NODE = Shape("id parent children", inside={"message": _MESSAGE})
CONVERSATION = Shape(
    "id conversation_id title create_time update_time current_node is_archived is_starred "
    "workspace_id gizmo_id default_model_slug",
    whole="mapping",  # Each node is checked with its message.
    left_out={
        "the chat's settings": "plugin_ids conversation_template_id gizmo_type voice async_status "
        "conversation_origin disabled_tool_ids is_do_not_remember memory_scope context_scopes "
        "is_study_mode is_read_only atlas_mode_enabled pinned_time sugar_item_id "
        "sugar_item_visible owner",
        "moderation": "moderation_results safe_urls blocked_urls",
    },
)
SHARE = Shape("id conversation_id title create_time is_anonymous is_public highlighted_text")
USER = Shape(
    "id", left_out={"about the account": "email phone_number chatgpt_plus_user birth_year"}
)
MANIFEST = Shape(
    "version manifest_file",
    inside={
        "export_files": Shape("path size_bytes"),
        "logical_files": Each(Shape("files sharded shard_count")),
    },
)


def is_known_conversation(text: str) -> bool:
    """Whether a chat's JSON certainly has no unknown part, in any of its nodes."""
    try:
        _conversation_screen()(text)
    except (ValueError, RecursionError):
        return False
    return True


@cache
def _conversation_screen() -> Callable[[str], object]:
    unchecked = CONVERSATION.unchecked - {"mapping"}
    return screen(Shape(CONVERSATION.read, whole=unchecked, inside={"mapping": Each(NODE)}))
