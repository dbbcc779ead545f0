"""Orders from a shop's own pages, read in the browser that the runtime provides."""

import sys
from contextlib import closing

from wire import Failure, Run


def collect(run: Run) -> None:
    try:
        from playwright.sync_api import Error, sync_playwright
    except ImportError:
        message = "This connector needs Playwright. Run `pip install playwright` beside pdpp."
        raise Failure("playwright_missing", message, "manual_action_required") from None
    from login import ensure_signed_in
    from orders import collect_orders

    [scope] = run.start["scope"]["streams"]
    if scope.get("resources") or scope.get("fields"):
        message = "This connector can be narrowed by time_range alone."
        raise Failure("scope_not_supported", message, "not_retriable")
    site = run.start["connector_options"]["base_url"].rstrip("/")
    address = run.start["bindings"]["browser_automation"]["ws_url"]
    try:
        with sync_playwright() as playwright:
            # The first context is the lasting profile; a new one would have no cookies. The
            # browser may be the owner's own, so only our page is closed.
            context = playwright.chromium.connect_over_cdp(address).contexts[0]
            with closing(context.new_page()) as page:
                ensure_signed_in(run, page, site)
                collect_orders(run, page, site, scope.get("time_range") or {})
    except Error as error:
        print(error, file=sys.stderr)  # It may quote the page, so it stays out of the message.
        if "net::ERR_" in error.message:
            message = f"{site} cannot be reached. Check that the shop is running."
            raise Failure("site_unreachable", message, "retry_by_runtime") from None
        message = "A page was not as expected, or the browser was closed. See the run's stderr."
        raise Failure("page_changed", message, "update_selector") from None


if __name__ == "__main__":
    run = Run()
    try:
        collect(run)
    except Failure as failure:
        sys.exit(run.finish(failure))
    sys.exit(run.finish(None))
