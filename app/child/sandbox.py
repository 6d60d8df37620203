"""What a child process does to contain itself."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.runtime.gpu.isolation import die_with_parent


def confine() -> None:
    die_with_parent()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # When the machine runs out of memory, a child is the cheapest process to lose.
        Path("/proc/self/oom_score_adj").write_text("1000")


@contextmanager
def no_new_files() -> Iterator[None]:
    """NVRTC follows an absolute `#include` whatever its flags say, and quotes the file in its log.

    The compiler lets no client text become a directive. Should that ever fail, there is no descriptor to open it with.
    The tool must be loaded before.
    """
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
