"""Ctrl-C at a chosen moment. Python looks for signals as a function starts."""

import sys

kept = []  # A notebook keeps the last traceback, and with it every frame's variables.


def press_at(call):
    """Raises KeyboardInterrupt as that Python call from now starts. Only for use in `ctrl_c`."""

    def count(frame, event, argument):
        nonlocal call
        if event == "call" and frame.f_globals is not globals():
            call -= 1
            if call == 0:
                raise KeyboardInterrupt

    sys.setprofile(count)


class ctrl_c:
    """Catches the interrupt. With `contextmanager`, it could strike in this block's own exit."""

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        sys.setprofile(None)
        if isinstance(error, KeyboardInterrupt):
            kept.append(error)
            return True
