"""What the connector knows of chatgpt.com's pages, and the reader of each kind of reply."""

from ...kit.browser import Browser, Site
from . import replies
from .api import Api


def _identify(browser: Browser) -> list[str]:
    return [Api(browser).read_session()]


SITE = Site(
    base_url="https://chatgpt.com",
    home="/",
    # No selector says that the owner is signed in: the session's own reply does.
    selectors={
        "code": ["input[name=code]"],
        "challenge": [
            "#challenge-form, #challenge-running, #challenge-stage, #challenge-error-text",
            "text=^Just a moment|Verify you are human|Checking your browser|Attention Required",
            "text=Approve sign-in",
        ],
        "sign_in": [r"url=/auth/login|//auth0?\.openai\.com/"],
    },
    readers={
        "chat": replies.chat,
        "batch": replies.batch,
        "list": replies.listing("items"),
        "memories": replies.listing("memories"),
        "gpts": replies.listing("items", "gizmos", "cuts"),
        "instructions": replies.instructions,
        "workspaces": replies.workspaces,
    },
    identify=_identify,
    read_only_posts=[r"/backend-api/conversations/batch$"],
    public_parameters=["offset", "limit", "order", "is_archived"],
)
