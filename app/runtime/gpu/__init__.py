"""Runs our cubins on a GPU. It needs only NumPy and CuPy, and the calling process never touches CUDA itself."""

from app.runtime.gpu.chips import Gpu, GpuError, has_room, runs
from app.runtime.gpu.contexts import Context, Contexts, find, run

__all__ = ["Context", "Contexts", "Gpu", "GpuError", "find", "has_room", "run", "runs"]
