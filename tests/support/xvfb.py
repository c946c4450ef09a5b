"""A private X display with a focused window, and a keyboard to type on it."""

import os
import subprocess
from contextlib import contextmanager, suppress

from Xlib import X
from Xlib.display import Display
from Xlib.error import BadWindow
from Xlib.ext import xtest

from tests.support.browser import require_program


class VirtualDisplay:
    def __init__(self, name):
        self.name = name
        self._connection = Display(name)
        self.window = self.create_window()
        self.focus(self.window)

    def build_environment(self, **more):
        """For a program that should see this display and no other."""
        hidden = ("WAYLAND_DISPLAY", "XDG_SESSION_TYPE")
        inherited = {name: value for name, value in os.environ.items() if name not in hidden}
        return inherited | {"DISPLAY": self.name} | more

    def create_window(self):
        root = self._connection.screen().root
        window = root.create_window(0, 0, 100, 100, 0, X.CopyFromParent)
        window.map()
        self._connection.sync()
        return window

    def find_window(self, title):
        """Return the visible top-level window whose title contains `title`, or None."""
        name_atom = self._connection.get_atom("_NET_WM_NAME")
        for window in self._connection.screen().root.query_tree().children:
            with suppress(BadWindow):  # closed since it was listed
                name = window.get_full_text_property(name_atom) or ""
                if title in name and window.get_attributes().map_state == X.IsViewable:
                    return window
        return None

    def focus(self, window):
        window.set_input_focus(X.RevertToParent, X.CurrentTime)
        self._connection.sync()

    def set_layout(self, *arguments):
        subprocess.run(
            [require_program("setxkbmap"), "-display", self.name, *arguments], check=True
        )

    def key(self, keycode, down):
        xtest.fake_input(self._connection, X.KeyPress if down else X.KeyRelease, keycode)
        self._connection.sync()

    def close(self):
        self._connection.close()


@contextmanager
def start_virtual_display():
    # Xvfb picks a free display number, and prints it once it accepts connections.
    command = [require_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    command += ["-screen", "0", "320x240x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            display = VirtualDisplay(f":{int(server.stdout.readline())}")
            yield display
            display.close()
        finally:
            server.terminate()
