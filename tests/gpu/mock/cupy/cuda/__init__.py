from cupy._device import STATE
from cupy.cuda import driver, function, runtime

__all__ = ["Event", "driver", "function", "get_elapsed_time", "runtime"]


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._at = None

    def record(self, stream=None):
        self._at = STATE.clock_ms


def get_elapsed_time(start_event, end_event):
    return end_event._at - start_event._at
