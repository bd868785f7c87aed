"""Ctrl-C at a chosen moment. Python looks for signals as a function starts."""

import signal
import sys

kept = []  # A notebook keeps the last traceback, and with it every frame's variables.


def press_at(call):
    """Sends SIGINT as that Python call from now starts. Only for use in `ctrl_c`."""

    def count(frame, event, argument):
        nonlocal call
        if event == "call" and frame.f_globals is not globals():
            call -= 1
            if call == 0:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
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
