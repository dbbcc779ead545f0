"""What a failure's code, a gap's reason, an HTTP status or an exception says by itself."""

from pdpp_pipeline.debugging.diagnosis import causes
from pdpp_pipeline.debugging.diagnosis.model import Cause

_CODES = {
    causes.NOT_SIGNED_IN: "forbidden sign_in_failed other_account account_changed",
    causes.LOGIN_NEEDED: "login_needed login_unconfirmed",
    causes.PAGE_CHANGED: "selector_missing unknown_page unexpected_download",
    causes.BADLY_SET_UP: """
        base_url_invalid certificate_invalid auth_unverified foreign_origin redirect_loop
        tls_untrusted ca_file_unusable not_gmail imap_disabled all_mail_hidden no_plans
        scope_not_supported not_in_cassette failed_download incomplete_export empty_archive
        damaged_archive unsupported_archive damaged_database damaged_pdf locked_pdf scanned_pdf
        invalid_json invalid_mbox invalid_qfx ambiguous_dates single_sign_on_required
        account_unknown card_sign_unknown""",
    causes.DOWNLOAD_MISSING: """
        missing_replies missing_shard refund_without_order unlisted_folder unfinished_archive
        unfinished_channel statement_does_not_follow""",
    causes.NOT_STARTED: "not_started tool_missing",
    causes.API_CHANGED: "request_refused unexpected_reply listing_incomplete",
    causes.SHAPE_CHANGED: """
        missing_column unknown_header unknown_pdf unknown_status imap_reply_unreadable""",
    causes.DELIVERY_CHANGED: "malformed_delivery",
    causes.VALUES_LOST: "lines_unaccounted",
    causes.SOURCE_DOWN: """
        server_error http_timeout connection_failed imap_connection_failed invalid_reply blocked
        browser_stopped""",
    causes.MACHINE_FAILED: """
        storage lost blobs_unavailable blob_transfer_failed blob_damaged blob_missing
        index_damaged index_unwritable cassette_unwritable""",
}
# Other people's connectors choose their own codes, so the words in a code count too.
_WORDS = {
    causes.CODE_REFUSED: "otp mfa 2fa totp",
    causes.API_CHANGED: "page paging pagination cursor version deprecated sunset",
    causes.NOT_SIGNED_IN: """
        auth authentication unauthorized credential credentials login token session scope 401""",
    causes.BADLY_SET_UP: "option config configuration input",
    causes.DELIVERY_CHANGED: "webhook",
    causes.SHAPE_CHANGED: "schema shape selector malformed",
    causes.RATE_LIMITED: "rate ratelimit throttled quota 429",
    causes.SOURCE_DOWN: "outage network",
}
_HINTS = {"refresh_credentials": causes.NOT_SIGNED_IN, "update_selector": causes.SHAPE_CHANGED}
_STATUSES = {
    causes.NOT_SIGNED_IN: (401, 403),
    causes.API_CHANGED: (400, 405, 406, 410, 415, 422, 426),
    causes.RATE_LIMITED: (429,),
    causes.SOURCE_DOWN: (408, 500, 502, 503, 504),
}
_EXCEPTIONS = {
    causes.MACHINE_FAILED: "MemoryError ENOSPC ENOMEM EMFILE",
    causes.SOURCE_DOWN: """
        ConnectionError ConnectionRefusedError ConnectionResetError ConnectError ConnectTimeout
        ReadTimeout TimeoutError RemoteDisconnected gaierror URLError
        ECONNREFUSED ECONNRESET ENOTFOUND ETIMEDOUT""",
    causes.BADLY_SET_UP: "FileNotFoundError PermissionError ENOENT EACCES",
}
MISSING_MODULE = ("ImportError", "ModuleNotFoundError", "MODULE_NOT_FOUND")
# What code raises when it mishandles a value, in Python and in JavaScript.
MISHANDLING = """
    KeyError IndexError TypeError ValueError AttributeError NameError UnboundLocalError
    ZeroDivisionError OverflowError AssertionError RecursionError UnicodeDecodeError
    UnicodeEncodeError RangeError ReferenceError""".split()  # noqa: SIM905


def by_code(code: str | None, hint: str = "unknown") -> Cause | None:
    by_word = _listing(_WORDS, (code or "").lower().split("_"))
    # Connectors send refresh_credentials for whatever stops a sign-in.
    by_hint = None if by_word is causes.CODE_REFUSED else _HINTS.get(hint)
    return _listing(_CODES, [code or ""]) or by_hint or by_word


def by_status(status: int | None) -> Cause | None:
    return next((cause for cause, statuses in _STATUSES.items() if status in statuses), None)


def by_exception(name: str) -> Cause | None:
    return _listing(_EXCEPTIONS, [name])


def _listing(table: dict[Cause, str], names: list[str]) -> Cause | None:
    return next((cause for cause, listed in table.items() if {*names} & {*listed.split()}), None)
