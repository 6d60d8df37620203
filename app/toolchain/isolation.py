"""Runs a compiler on a user's text where it can learn nothing of this machine's files.

NVRTC follows an absolute `#include` whatever its flags say, and `__has_include` needs only to look at a name. So the
call gets a thread of its own, whose seccomp filter allows only the system calls for memory, threads and time. Every
other one fails as if there were no such file. The filter needs no privilege, and ends with its thread.
"""

import ctypes
import errno
import os
import platform
import struct
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from typing import TypeVar

T = TypeVar("T")

_MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCHES = (0xC000003E, 0xC00000B7)
_ALLOWED = {
    "brk": (12, 214),
    "clock_gettime": (228, 113),
    "clock_nanosleep": (230, 115),
    "clone": (56, 220),
    "clone3": (435, 435),
    "close": (3, 57),
    "exit": (60, 93),
    "exit_group": (231, 94),
    "futex": (202, 98),
    "getcwd": (79, 17),
    "getpid": (39, 172),
    "getrandom": (318, 278),
    "getrusage": (98, 165),
    "gettid": (186, 178),
    "gettimeofday": (96, 169),
    "madvise": (28, 233),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "mremap": (25, 216),
    "munmap": (11, 215),
    "prlimit64": (302, 261),
    "rseq": (334, 293),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "sched_getaffinity": (204, 123),
    "sched_yield": (24, 124),
    "set_robust_list": (273, 99),
    "sigaltstack": (131, 132),
    "sysinfo": (99, 179),
    "tgkill": (234, 131),
}
"""Each with its number on each of `_MACHINES`."""

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_AT, _ARCH_AT = 0, 4
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000 | errno.ENOENT
_SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER_MODE = 22, 38, 2
_STACK_BYTES = 256 << 20
"""Templates recurse deeply. Only the pages that are touched count."""


class IsolationError(Exception):
    """This system has no seccomp filters."""


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def without_files(call: Callable[[], T]) -> T:
    """All that it needs must be imported and loaded before. Its working folder is the root, which says nothing."""

    def filtered() -> T:
        _filter_this_thread()
        return call()

    with chdir("/"), ThreadPoolExecutor(1) as thread:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            outcome = thread.submit(filtered)
        finally:
            threading.stack_size(usual)
        return outcome.result()


def _filter_this_thread() -> None:
    if platform.machine() not in _MACHINES:
        raise IsolationError(f"there is no filter for {platform.machine()}")
    instructions = _filter(_MACHINES.index(platform.machine()))
    program = _Program(len(instructions), b"".join(struct.pack("HBBI", *each) for each in instructions))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    if prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program), 0, 0):
        raise IsolationError(os.strerror(ctypes.get_errno()))


def _filter(machine: int) -> list[tuple[int, int, int, int]]:
    """In classic BPF: an opcode, how far to jump if true and if false, and a constant."""
    numbers = [each[machine] for each in _ALLOWED.values()]
    return [
        (_LOAD, 0, 0, _ARCH_AT),
        (_JUMP_IF_EQUAL, 0, len(numbers) + 1, _AUDIT_ARCHES[machine]),
        (_LOAD, 0, 0, _NUMBER_AT),
        *((_JUMP_IF_EQUAL, len(numbers) - position, 0, number) for position, number in enumerate(numbers)),
        (_RETURN, 0, 0, _FAIL),
        (_RETURN, 0, 0, _ALLOW),
    ]
