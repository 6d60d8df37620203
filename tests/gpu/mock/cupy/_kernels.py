"""Each takes the grid, the cube, the arguments and the shared bytes. It may return the milliseconds that it took."""

import ctypes
import os
import time

import numpy as np

from cupy._device import STATE


def floats(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * int(count)).from_address(int(address)))


def say(text):
    ctypes.CDLL(None).printf(text.encode())


def scale(grid, cube, arguments, shared_bytes):
    factor, length = arguments[-1].view("<f4,<u4")[0]
    floats(arguments[0], length)[:] *= factor


def describe(grid, cube, arguments, shared_bytes):
    scale(grid, cube, arguments, shared_bytes)
    say(f"{grid} {cube} {shared_bytes} {ctypes.c_uint32.from_address(int(arguments[1])).value}")


def nine(grid, cube, arguments, shared_bytes):
    floats(arguments[1], 1)[0] = 9


def increment(grid, cube, arguments, shared_bytes):
    floats(arguments[0], 1)[0] += 1


def peek(grid, cube, arguments, shared_bytes):
    x = floats(arguments[0], 64)
    x[0] = x[63]


def census(grid, cube, arguments, shared_bytes):
    say(f"{os.getpid()} {len(STATE.blocks)}")


def timed(grid, cube, arguments, shared_bytes):
    """It takes longer with each launch of its context, and far longer if it sees its own result."""
    x = floats(arguments[0], 1)
    x[0] *= 1000
    say("once")
    return STATE.launches * x[0] / 1000


def sleep(grid, cube, arguments, shared_bytes):
    seconds = float(floats(arguments[0], 1)[0])
    time.sleep(seconds)
    return seconds * 1000


def fail(grid, cube, arguments, shared_bytes):
    """With the status in its buffer."""
    say("last words")
    STATE.fault = int(floats(arguments[0], 1)[0])


def crash(grid, cube, arguments, shared_bytes):
    os._exit(1)
