"""Every key and type of Slack's objects that is read or left out. Any other is unrecognised."""

from ..kit import ByType, Shape

_LATER = Shape()  # Holds the place of a shape that contains itself.
_IMAGES = " ".join(
    f"image_{size}"
    for size in (24, 32, 34, 36, 44, 48, 64, 68, 72, 88, 102, 132, 192, 230, 512, 1024, "original")
)
_PROFILE = Shape(
    "real_name real_name_normalized display_name display_name_normalized first_name last_name "
    "email phone title status_text status_emoji status_expiration",
    left_out={
        "pictures": f"{_IMAGES} avatar_hash is_custom_image status_emoji_display_info",
        "ids and presence": "team bot_id api_app_id always_active huddle_state guest_invited_by "
        "huddle_state_expiration_ts huddle_state_call_id guest_expiration_ts is_restricted "
        "is_ultra_restricted who_can_share_contact_card",
        "repeats another field": "name status_text_canonical",
        "further details of a profile": "fields pronouns skype start_date",
    },
)
USER = Shape(
    "id team_id name real_name tz tz_label tz_offset color two_factor_type is_bot is_admin deleted "
    "is_owner is_primary_owner is_restricted is_ultra_restricted is_stranger is_invited_user "
    "is_app_user has_2fa enterprise_id updated",
    inside={
        "profile": _PROFILE,
        "enterprise_user": Shape(
            "enterprise_id",
            left_out={"roles": "id enterprise_name is_admin is_owner is_primary_owner teams"},
        ),
    },
    left_out={
        "settings and presence": "is_email_confirmed is_workflow_bot is_connector_bot has_files "
        "is_forgotten presence locale who_can_share_contact_card teams"
    },
)
WORKSPACE = Shape(
    "url team team_id user user_id bot_id enterprise_id",
    left_out={"the API's own": "ok is_enterprise_install"},
)

_TOPIC = Shape("value creator last_set")
_LIMITS = Shape("type user subteam")
CHANNEL = Shape(
    "id name name_normalized creator user context_team_id created updated members num_members "
    "is_channel is_group is_im is_mpim is_private is_shared is_ext_shared is_org_shared is_member "
    "is_archived is_general is_read_only shared_team_ids previous_names",
    inside={
        "topic": _TOPIC,
        "purpose": _TOPIC,
        "pins": Shape(left_out={"in the message's pinned_to": "id type created user owner"}),
        "properties": Shape(
            inside={
                "canvas": Shape("file_id", left_out={"the canvas's": "is_empty quip_thread_id"}),
                "posting_restricted_to": _LIMITS,
                "threads_restricted_to": _LIMITS,
            },
            left_out={
                "the channel's layout": "tabs tabz use_case is_dormant meeting_notes "
                "record_channel has_slack_connect_invite_created huddles_restricted "
                "channel_workflows"
            },
        ),
    },
    left_out={
        "the reader's place": "is_open last_read latest unread_count unread_count_display priority",
        "sharing": "is_global_shared is_pending_ext_shared pending_shared connected_team_ids "
        "connected_limited_team_ids pending_connected_team_ids internal_team_ids "
        "conversation_host_id parent_conversation",
        "settings": "unlinked locale is_moved is_non_threadable is_thread_only is_org_default "
        "is_org_mandatory is_user_deleted is_frozen",
    },
)

FILE = Shape(
    "id name title mimetype filetype pretty_type permalink url_private created updated user size "
    "external_type mode is_public is_external is_starred original_w original_h quip_thread_id",
    left_out={
        "pictures": [
            *(
                f"thumb_{size}{form}"
                for size in (64, 80, 160, 360, 480, 720, 800, 960, 1024, "pdf", "video")
                for form in ("", "_w", "_h", "_gif")
            ),
            *("thumb_tiny", "thumb_gif", "deanimate", "deanimate_gif", "image_exif_rotation"),
        ],
        "other links to it": "url url_download url_private_download permalink_public edit_link "
        "external_id external_url converted_pdf pjpeg hls hls_embed mp4 mp4_low aac vtt "
        "url_static_preview list_csv_download_url",
        "the file's content": "preview preview_highlight preview_is_truncated preview_plain_text "
        "plain_text simplified_html lines lines_more transcription audio_wave_samples alt_txt "
        "subject from to cc headers attachments original_attachment_count inline_attachment_count "
        "title_blocks list_metadata list_limits duration_ms canvas_readtime",
        "repeats the message": "initial_comment comments_count username bot_id app_id app_name "
        "timestamp user_team source_team display_as_bot subtype sent_to_self",
        "where it is shared": "channels groups ims shares has_more has_more_shares skipped_shares "
        "pinned_to teams_shared_with linked_channel_id dm_mpdm_users_with_file_access "
        "private_channels_with_file_access_count private_file_with_access_count",
        "rights and state": "editable editor editors last_editor edit_timestamp non_owner_editable "
        "access file_access org_or_workspace_access public_url_shared "
        "is_restricted_sharing_enabled "
        "is_channel_space has_rich_preview media_display_type media_progress num_stars favorites "
        "saved last_read show_badge update_notification canvas_creator_id canvas_template_mode "
        "canvas_printing_enabled can_toggle_canvas_lock is_ai_suggested is_modified_by_ai state "
        "team_pref_version_history_enabled",
    },
)

# `records` takes the words from any depth of a block, so one shape serves all the types.
_NESTED_BLOCKS = (
    *("text", "title", "elements", "element", "fields", "accessory", "rows", "label", "hint"),
    *("description", "placeholder", "options", "option_groups", "initial_option", "confirm"),
    *("initial_options", "deny"),
)
_ANY_BLOCK = Shape(
    "type text alt_text title url",
    inside=dict.fromkeys(_NESTED_BLOCKS, _LATER),
    left_out={
        "layout": "block_id style emoji verbatim indent offset border expand unsafe truncated "
        "column_settings optional dispatch_action multiline focus_on_load format",
        "mentions and emoji, which the text has": "user_id channel_id usergroup_id team_id file_id "
        "name unicode skin_tone range timestamp fallback message_ts thread_ts",
        "what a control sends": "action_id value accessibility_label",
        "links and pictures": "image_url image_width image_height image_bytes is_animated "
        "slack_file title_url thumbnail_url video_url provider_icon_url provider_name external_id "
        "source",
        "a call's state": "call call_id api_decoration_available",
    },
)
_BLOCK = ByType(
    "type",
    dict.fromkeys(
        [
            None,  # An option, or a confirmation.
            *"""
            section header context divider actions image input file video call markdown table
            plain_text mrkdwn raw_text button overflow checkboxes radio_buttons datepicker
            timepicker datetimepicker plain_text_input static_select external_select users_select
            conversations_select channels_select multi_static_select workflow_button rich_text
            rich_text_section rich_text_list rich_text_quote rich_text_preformatted text link user
            channel usergroup team emoji broadcast date color canvas message_mention
            """.split(),  # noqa: SIM905
        ],
        _ANY_BLOCK,
    ),
)
_ANY_BLOCK.inside.update(dict.fromkeys(_NESTED_BLOCKS, _BLOCK))

_CARD = Shape(
    "fallback service_name service_icon title title_link text color from_url image_url thumb_url "
    "author_name author_link pretext footer",
    inside={
        "fields": Shape("title value", left_out={"layout": "short"}),
        "blocks": _BLOCK,
        "files": FILE,
        "file": FILE,
    },
    left_out={
        "layout": "id mrkdwn_in hide_border hide_color indent footer_icon author_icon image_bytes "
        "image_width image_height thumb_width thumb_height video_html video_html_width "
        "video_html_height",
        "controls": "actions callback_id",
        "other links to the page": "original_url service_url app_unfurl_url video_url url",
        "where it is from": "ts app_id bot_id bot_team_id author_id author_subname channel_id "
        "channel_name channel_team msg_subtype is_share is_app_unfurl is_msg_unfurl "
        "is_reply_unfurl is_thread_root_unfurl is_file_attachment private_channel_prompt",
        "repeats its text": "message_blocks",
    },
)

_ICONS = Shape(left_out={"pictures": f"{_IMAGES} emoji icon_url icon_emoji"})
# A thread's parent, and the two sides of an edit.
_COPIES = ("root", "message", "previous", "original", "previous_message")
MESSAGE = Shape(
    "type subtype ts user bot_id username team client_msg_id text thread_ts parent_user_id "
    "reply_count reply_users latest_reply pinned_to original_ts deleted_ts editor_id",
    inside={
        **dict.fromkeys(_COPIES, _LATER),
        "blocks": _BLOCK,
        "attachments": _CARD,
        "files": FILE,
        "file": FILE,
        "reactions": Shape("name users count", left_out={"a picture": "url"}),
        "edited": Shape("user ts"),
        "replies": Shape("user ts"),
        "user_profile": _PROFILE,
        "icons": _ICONS,
        "bot_profile": Shape(
            inside={"icons": _ICONS},
            left_out={"the app's own": "id app_id user_id team_id name deleted updated"},
        ),
        "comment": Shape("user", left_out={"in the text": "id comment created timestamp is_intro"}),
        "metadata": Shape("event_type", left_out={"for the app alone": "event_payload"}),
    },
    left_out={
        "read as messages": "slackdump_thread_replies",
        "in the text": "topic purpose name old_name inviter members item item_type",
        "ids and counts": "channel user_team source_team app_id bot_link event_ts trigger_id "
        "x_files reply_users_count reply_to permalink pinned_info upload_reply_to channel_name",
        "the reader's place": "last_read subscribed unread_count is_starred saved no_notifications",
        "how it is shown": "hidden upload display_as_bot is_locked mrkdwn response_type is_intro "
        "replace_original delete_original new_broadcast is_delayed_message language no_display",
        "a huddle's state": "room",
    },
)
MESSAGE.inside.update(dict.fromkeys(_COPIES, MESSAGE))
# A message of another subtype lands like any other, so the subtype is only counted.
SUBTYPES = frozenset(
    """
    bot_message bot_add bot_remove bot_enable bot_disable me_message thread_broadcast tombstone
    reply_broadcast huddle_thread sh_room_created file_share file_comment file_mention pinned_item
    unpinned_item message_changed message_deleted message_replied reminder_add slackbot_response
    channel_join channel_leave channel_topic channel_purpose channel_name channel_archive
    channel_unarchive channel_convert_to_private channel_convert_to_public channel_canvas_updated
    channel_posting_permissions group_join group_leave group_topic group_purpose group_name
    group_archive group_unarchive joiner_notification joiner_notification_for_inviter
    app_conversation_join assistant_app_thread document_comment_root document_mention
    tabbed_canvas_updated ekm_access_denied
    """.split()  # noqa: SIM905
)
DUMP = Shape("channel_id name", left_out={"each message has it": "thread_ts"})

# slackdump's tables, with their columns. DATA has all that the others repeat.
_ROW = "ID CHUNK_ID LOAD_DTTM IDX DATA"
TABLES = {
    "SESSION": "ID CREATED_AT UPDATED_AT PAR_SESSION_ID FROM_TS TO_TS FINISHED FILES_ENABLED "
    "AVATARS_ENABLED MODE ARGS",
    "CHUNK": "ID CREATED_AT UNIX_TS SESSION_ID TYPE_ID NUM_REC FINAL CHANNEL_ID SEARCH_QUERY "
    "THREAD_ONLY",
    "MESSAGE": f"{_ROW} CHANNEL_ID TS PARENT_ID THREAD_TS LATEST_REPLY IS_PARENT NUM_FILES TXT",
    "CHANNEL": f"{_ROW} NAME",
    "FILE": f"{_ROW} CHANNEL_ID MESSAGE_ID THREAD_ID MODE FILENAME URL SIZE",
    "WORKSPACE": f"{_ROW} TEAM USERNAME TEAM_ID USER_ID ENTERPRISE_ID URL",
    "S_USER": f"{_ROW} USERNAME",
    "CHANNEL_USER": f"{_ROW} CHANNEL_ID USER_ID",
}
# Results of searches, and the bookkeeping of slackdump and SQLite.
TABLES_LEFT_OUT = frozenset(
    """
    SEARCH_MESSAGE SEARCH_FILE TYPES ALIAS GOOSE_DB_VERSION SQLITE_SEQUENCE SQLITE_STAT1
    SQLITE_STAT4
    """.split()  # noqa: SIM905
)
