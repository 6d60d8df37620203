"""Compiles routines and keeps them loaded. This is the only module that imports LLVM."""

import ctypes
import hashlib
import platform
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from app.simulator.native.object_cache import ObjectCache
from app.simulator.native.support import NotSupportedError
from app.simulator.native.tracing.listing import Routine
from app.simulator.native.tracing.ufuncs import BORROWED, loop_symbol

_NEEDED_FEATURES = ("avx2", "fma", "f16c")
_SPEED_LEVEL = 2
_MOST_ROUTINES = 10_000
"""Loaded code cannot be freed, and each routine takes a few pages."""
_SECONDS_TO_COMPILE = 0.005
_SECONDS_FOR_EACH_WEIGHT = 0.00018


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("loops", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("loop_count", ctypes.c_int),
    )


def _loop_of(ufunc: np.ufunc) -> int:
    """The address of its loop over f64."""
    fields = _Ufunc.from_address(id(ufunc))
    position = ufunc.types.index("d->d")
    is_as_known = (*fields.counts[:3], fields.loop_count) == (1, 1, 2, ufunc.ntypes)
    if not is_as_known or fields.data[position] or not fields.loops[position]:
        raise NotSupportedError(f"this NumPy's {ufunc.__name__}")
    return int(fields.loops[position])


class Library:
    def __init__(self, cache_folder: Path | None) -> None:
        """Raises `NotSupportedError` on a machine that the engine is not made for."""
        if platform.machine() != "x86_64":
            raise NotSupportedError("this CPU")
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        if not all(map(features.get, _NEEDED_FEATURES)):
            raise NotSupportedError("this CPU")
        try:
            llvm.check_jit_execution()
        except OSError:
            raise NotSupportedError("a system that forbids new machine code") from None
        for ufunc in BORROWED:
            llvm.add_symbol(loop_symbol(ufunc), _loop_of(ufunc))
        cpu = llvm.get_host_cpu_name(), features.flatten()
        self._machine = llvm.Target.from_default_triple().create_target_machine(*cpu, opt=_SPEED_LEVEL, jit=True)
        self._loader = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine)
        self._host = hashlib.sha256(repr((llvmlite.__version__, _SPEED_LEVEL, cpu)).encode()).hexdigest()[:32]
        self._cache = ObjectCache(cache_folder)
        self._addresses: dict[str, int] = {}

    def load(self, routines: Iterable[Routine], deadline: float) -> bool:
        """As many as should be ready by that CPU time. Says whether that was all."""
        for routine in routines:
            if routine.name in self._addresses:
                continue
            if not self.load(routine.callees, deadline):
                return False
            if len(self._addresses) >= _MOST_ROUTINES:
                raise NotSupportedError("more routines in this process")
            name = f"{self._host}-{routine.name}"
            if (code := self._cache.get(name)) is None:
                if time.thread_time() + _SECONDS_TO_COMPILE + routine.weight * _SECONDS_FOR_EACH_WEIGHT > deadline:
                    return False
                code = self._compile(routine)
                self._cache.put(name, code)
            self._loader.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._loader.finalize_object()
            self._addresses[routine.name] = self._loader.get_function_address(routine.name)
        return True

    def address(self, routine: Routine) -> int:
        return self._addresses[routine.name]

    def function(self, routine: Routine, parameters: int) -> Callable[..., int]:
        return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * parameters)(self.address(routine))

    def _compile(self, routine: Routine) -> bytes:
        module = llvm.parse_assembly(routine.text)
        module.triple = self._machine.triple
        module.data_layout = str(self._machine.target_data)
        module.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=_SPEED_LEVEL)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        passes = llvm.create_pass_builder(self._machine, tuning)
        passes.getModulePassManager().run(module, passes)
        return bytes(self._machine.emit_object(module))
