from cupy._device import STATE
from cupy.cuda import driver, function, runtime

__all__ = ["Device", "Event", "Stream", "driver", "function", "get_current_stream", "get_elapsed_time", "runtime"]


class Device:
    def __init__(self, device=None):
        self.id = STATE.device if device is None else device

    def __enter__(self):
        self._outer = STATE.device
        STATE.device = self.id

    def __exit__(self, *_):
        STATE.device = self._outer


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = 0

    @classmethod
    def from_external(cls, obj):
        stream = cls()
        _, stream.ptr = obj.__cuda_stream__()
        return stream

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        STATE.waits.append((self.ptr, event._stream.ptr))


def get_current_stream(device_id: int = -1):
    stream = Stream()
    stream.ptr = STATE.current_stream
    return stream


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._at = None

    def record(self, stream=None):
        self._at = STATE.clock_ms
        self._stream = stream


def get_elapsed_time(start_event, end_event):
    return end_event._at - start_event._at
