"""A command in a real terminal emulator, whose screen a test can read."""

from .waiting import wait_until


class Tmux:
    def __init__(self, user, lab, command, columns=80, rows=24):
        self._user = user
        self._argv = [lab.need("tmux"), "-S", user.tmp / "tmux.socket"]
        self._call("-f/dev/null", "new", "-d", f"-x{columns}", f"-y{rows}", command)

    def _call(self, *args):
        return self._user.host(*self._argv, *args, status=0).stdout

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._call("kill-server")

    def keys(self, *keys):
        self._call("send-keys", *keys)

    def screen(self):
        return self._call("capture-pane", "-p")

    def until(self, condition):
        """The first screen that satisfies the condition."""
        try:
            return wait_until(lambda: condition(screen := self.screen()) and screen)
        except TimeoutError as error:
            raise AssertionError(f"the screen stayed at:\n{self.screen()}") from error

    def shows(self, text):
        return self.until(lambda screen: text in screen)
