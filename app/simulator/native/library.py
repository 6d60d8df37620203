"""Compiles routines and keeps them loaded. This is the only module that imports LLVM."""

import ctypes
import hashlib
import platform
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
_SECONDS_TO_LOAD = 0.0003
_SECONDS_TO_COMPILE = 0.008
_SECONDS_FOR_EACH_WEIGHT = 0.00008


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

    def seconds_to_load(self, routines: Iterable[Routine]) -> float:
        """An estimate."""
        return sum(
            _SECONDS_TO_LOAD
            if self._cache.get(self._file_name(routine))
            else _SECONDS_TO_COMPILE + routine.weight * _SECONDS_FOR_EACH_WEIGHT
            for routine in self._missing(routines).values()
        )

    def _missing(self, routines: Iterable[Routine]) -> dict[str, Routine]:
        missing: dict[str, Routine] = {}
        for routine in routines:
            if routine.name not in self._addresses and routine.name not in missing:
                missing |= self._missing(routine.callees) | {routine.name: routine}
        return missing

    def _file_name(self, routine: Routine) -> str:
        return f"{self._host}-{routine.name}"

    def address(self, routine: Routine) -> int:
        if routine.name not in self._addresses:
            if len(self._addresses) >= _MOST_ROUTINES:
                raise NotSupportedError("more routines in this process")
            for callee in routine.callees:
                self.address(callee)
            self._loader.add_object_file(llvm.ObjectFileRef.from_data(self._object_code(routine)))
            self._loader.finalize_object()
            self._addresses[routine.name] = self._loader.get_function_address(routine.name)
        return self._addresses[routine.name]

    def function(self, routine: Routine, parameters: int) -> Callable[..., int]:
        return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * parameters)(self.address(routine))

    def _object_code(self, routine: Routine) -> bytes:
        name = self._file_name(routine)
        if (code := self._cache.get(name)) is None:
            code = self._compile(routine)
            self._cache.put(name, code)
        return code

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
