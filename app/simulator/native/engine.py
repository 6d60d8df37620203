"""What the native engine keeps from one launch to the next. None of it bears on an answer."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from app.simulator.instructions.decoded import Code
from app.simulator.native.launching import SlowPaths
from app.simulator.native.linking import Executable
from app.simulator.native.support import NotSupportedError
from app.simulator.native.tracing.listing import Routine
from app.simulator.native.translation import Translation, Translator

if TYPE_CHECKING:
    from app.simulator.native.library import Library

Mode = Literal["auto", "always", "never"]

_SECONDS_TO_START = 0.15


class Engine:
    """One for a process. Its routines serve all kernels, so they are paid for out of the time of all."""

    def __init__(self, mode: Mode = "auto", cache_folder: Path | None = None) -> None:
        self.mode = mode
        self.credit = 0.0
        """NumPy's seconds, less those that went into routines."""
        self.tally: Counter[str] = Counter()
        """How native code's tries have ended."""
        self.summers: dict[object, Callable[..., int]] = {}
        """The loaded routines of `sums.py`."""
        self._cache_folder = cache_folder
        self._library: Library | None = None

    def library_with(self, routines: Iterable[Routine], allowance: float) -> "Library | None":
        """None if loading all would take more seconds than that. It then loads some. Raises `NotSupportedError`."""
        started = time.thread_time()
        try:
            if self._library is None:
                if allowance < _SECONDS_TO_START:
                    return None
                self._library = self._start()
            return self._library if self._library.load(routines, started + allowance) else None
        finally:
            self.credit -= time.thread_time() - started

    def _start(self) -> "Library":
        try:
            from app.simulator.native.library import Library

            return Library(self._cache_folder)
        except (ImportError, OSError, NotSupportedError) as error:
            self.mode = "never"
            raise NotSupportedError(str(error)) from None


class Kernel:
    """Of one program."""

    def __init__(self, engine: Engine, code: Code) -> None:
        self.engine = engine
        self.code = code
        self.credit = 0.0
        """NumPy's seconds on it, less those that went into translating it and into tries that failed."""
        self.has_run = False
        self.refusal: str | None = None
        """Why no launch of it can run natively."""
        self.slow_paths = SlowPaths()
        self.register_bytes: dict[bool, int] = {}
        self.translator: Translator | None = None
        self.translation: Translation | None = None
        self.executable: Executable | None = None
        self.size = len(code.instructions)
