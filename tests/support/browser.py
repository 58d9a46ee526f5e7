"""Opens a real browser, which can reach only this machine."""

import contextlib
import shutil

from .outside import require
from .quick import too_slow_for_a_quick_run


@contextlib.contextmanager
def browser_tab():
    too_slow_for_a_quick_run()
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "Chromium on the PATH")
    offline = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        tab = browser.new_page(viewport={"width": 1400, "height": 1000})
        tab.set_default_timeout(90_000)
        tab.requests = []
        tab.on("request", lambda request: tab.requests.append(request.url))
        yield tab
        browser.close()
