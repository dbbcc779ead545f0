"""All that the API's replies are known to hold, besides chats. Anything else is unrecognised."""

from ...kit import Shape
from .. import shapes as exported

ABOUT_USER = ("name_user_message", "role_user_message", "about_user_message", "other_user_message")
RESPONSE_STYLE = ("about_model_message", "traits_model_message")

LISTING = Shape(
    "total limit offset cursor has_missing_conversations",
    left_out={"how full the memory is": "memory_max_tokens memory_num_tokens"},
)
LISTED_CHAT = Shape(
    exported.CONVERSATION.read,
    left_out={
        "they are read with the chat": exported.CONVERSATION.unchecked,
        "the state of the sidebar": "snippet is_unread is_temporary_chat",
    },
)
SHARE = Shape(
    exported.SHARE.read,
    left_out={"about the chat that was shared": "update_time current_node workspace_id"},
)
MEMORY = Shape("id content created_at updated_at", left_out={"ids and flags": "gizmo_id status"})
INSTRUCTIONS = Shape(
    ("enabled", "updated_at", *ABOUT_USER, *RESPONSE_STYLE),
    left_out={
        "switches": "object disabled_tools traits_enabled personality_type_selection "
        "personality_traits"
    },
)

_PICTURE = {"its picture": "profile_pic_id profile_picture_url emoji theme"}
_GIZMO = {
    "ids and flags": "organization_id version live_version training_disabled gizmo_type voice",
    "how it is used": "last_interacted_at num_interactions vanity_metrics",
    "who may use it": "sharing sharing_targets current_user_permission appeal_info "
    "workspace_approved workspace_approval_date",
    "the list of its files": "files",
}
PROJECT = Shape(
    "id instructions created_at updated_at",
    inside={"display": Shape("name description", left_out=_PICTURE)},
    left_out={
        **_GIZMO,
        "they say nothing of a project": "short_url author share_recipient tags tools",
        "they are listed apart": "conversations",
    },
)
GPT = Shape(
    "id short_url instructions tools share_recipient is_public category created_at updated_at",
    whole="tags",
    inside={
        "display": Shape(
            "name description welcome_message categories",
            whole="prompt_starters",
            left_out=_PICTURE,
        ),
        "author": Shape(
            "user_id id display_name name",
            left_out={
                "the author's profile": "link_to is_verified selected_display display_socials"
            },
        ),
        "tools": Shape("type", left_out={"ids and flags": "id"}),
    },
    left_out=_GIZMO,
)
