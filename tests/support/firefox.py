"""The system's Firefox on a virtual display, with its network features turned off.

Playwright drives only its own patched build. So the page is a local file, keys come from the X
server, and the page reports by printing JSON with `dump`.
"""

import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from queue import SimpleQueue

from tests.support.browser import require_program
from tests.support.deployment import TIMEOUT_S, wait_until

WINDOW_TITLE = "keyatlas-test"
_REPORT_PREFIX = "keyatlas-report "
_PAGE_HEADER = f"""<!doctype html><meta charset="utf-8"><title>{WINDOW_TITLE}</title>
<script>const report = (value) => dump(`{_REPORT_PREFIX}${{JSON.stringify(value)}}\\n`);</script>"""
_PREFERENCES = {
    "browser.dom.window.dump.enabled": True,
    # No host name resolves, and each service that would look one up is off as well.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "browser.region.network.url": "",
    "browser.region.update.enabled": False,
    "browser.safebrowsing.blockedURIs.enabled": False,
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.search.update": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    # No first-run page or dialog takes the focus.
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.shell.checkDefaultBrowser": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "termsofuse.bypassNotification": True,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Firefox:
    def __init__(self, process):
        self._process = process
        self._reports = SimpleQueue()
        threading.Thread(target=self._collect_reports, daemon=True).start()

    def read_report(self):
        """Return the next value that the page passed to `report`."""
        return self._reports.get(timeout=TIMEOUT_S)

    @contextmanager
    def suspend(self):
        """Stop the parent process, as a machine with no free core does."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _collect_reports(self):
        for line in self._process.stdout:
            if line.startswith(_REPORT_PREFIX):
                self._reports.put(json.loads(line.removeprefix(_REPORT_PREFIX)))


@contextmanager
def launch_firefox(display, profile_directory, html):
    """Open `html` in a focused window. Its scripts can call `report(value)`."""
    page = profile_directory / "page.html"
    page.write_text(_PAGE_HEADER + html, encoding="utf-8")
    (profile_directory / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(on)});\n' for name, on in _PREFERENCES.items())
    )
    command = [require_program("firefox-esr", "firefox"), "--no-remote", "--offline"]
    process = subprocess.Popen(
        [*command, "--profile", profile_directory, page.as_uri()],
        env=display.build_environment(HOME=str(profile_directory), MOZ_CRASHREPORTER_DISABLE="1"),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )
    try:
        firefox = Firefox(process)
        display.focus(wait_until(lambda: display.find_window(WINDOW_TITLE)))
        yield firefox
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
