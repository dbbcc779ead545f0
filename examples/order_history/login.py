"""Optional: signing in with a stored password. Without one, the owner uses `pdpp login`."""

import os

from pdpp_pipeline.connectors.kit import Failure
from pdpp_pipeline.connectors.kit.browser import Browser

_CODE = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


def sign_in_with_password(browser: Browser) -> bool:
    if not os.environ.get("SHOP_PASSWORD"):
        return False
    given = browser.run.credentials("SHOP_USERNAME", "SHOP_PASSWORD")
    shown = _submit(browser, username=given["SHOP_USERNAME"], password=given["SHOP_PASSWORD"])
    if shown == "login_refused":
        message = "The shop refused the password. Store another with `pdpp secret set`."
        raise Failure("login_refused", message, "refresh_credentials")
    if shown == "code":
        answer = browser.run.ask("otp", "Enter the code that the shop sent.", _CODE)
        if not answer or _submit(browser, code=str(answer["code"])) == "login_refused":
            message = "The shop got no code that it takes. Sync again, and enter the next one."
            raise Failure("login_code_refused", message)
    return True  # Whatever the login seemed to do, the kit now checks who is signed in.


def _submit(browser: Browser, **fields: str) -> str | None:
    """Returns the obstacle that the next page shows, if any."""
    tab = browser.tab
    for name, value in fields.items():
        tab.page.fill(browser.site.selectors[name][0], value)
    with tab.page.expect_navigation():
        tab.page.click(browser.site.selectors["continue"][0])
    page = tab.snapshot()
    return page.obstacle() if page else None
