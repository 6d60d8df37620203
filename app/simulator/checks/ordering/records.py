"""A record of an access is one int64: its time, two flags, and its thread's number in the grid. Zero is no access."""

import array

from app.simulator.machine.budget import InconclusiveError

THREAD_MASK = (1 << 35) - 1
ASYNC = 1 << 35
"""A copy that a barrier object completed. Program order says nothing about it: only that barrier's channel does."""
MANY = 1 << 36
"""Other threads wrote the same value, and nothing orders them with this one."""
AUTHOR_MASK = THREAD_MASK | ASYNC
TIME_SHIFT = 37
_MOST_TICKS = 1 << 63 - TIME_SHIFT


class Timeline:
    """The accesses of a whole run, by time."""

    def __init__(self) -> None:
        self.lines = array.array("i", [0])
        self.channels = array.array("H", [0])

    @property
    def now(self) -> int:
        return len(self.lines)

    def tick(self, line: int, channel: int = 0) -> int:
        time = len(self.lines)
        if time == _MOST_TICKS:
            raise InconclusiveError("The run made more accesses than the checks can number", "Launch fewer cubes.")
        self.lines.append(line)
        self.channels.append(channel)
        return time
