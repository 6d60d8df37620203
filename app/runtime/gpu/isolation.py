"""What keeps a process from outliving its parent, and a kernel's output from the wrong stream."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@contextmanager
def c_stdout_to(file: IO[bytes]) -> Iterator[None]:
    """The driver writes a kernel's printf output to the C library's stdout."""
    libc = ctypes.CDLL(None)
    original = os.dup(1)
    libc.fflush(None)
    os.dup2(file.fileno(), 1)
    try:
        yield
    finally:
        libc.fflush(None)
        os.dup2(original, 1)
        os.close(original)
