"""Handling signals for a while, inside someone else's program."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def handling_signals(handler: Callable[[int, FrameType | None], object], *numbers: int) -> Iterator[None]:
    """The earlier handlers come back afterwards. Only the main thread gets signals, so others set none."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                restore.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield
