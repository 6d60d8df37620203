"""Triton's kernels on the simulator, with no GPU. It needs the extra `triton`."""

from importlib.util import find_spec

if find_spec("triton") is None:
    raise ModuleNotFoundError("`cubekiln.triton` needs Triton: install `cubekiln[triton]`.", name="triton")

from cubekiln.triton.launching import launch, profile
from cubekiln.triton.tensors import Tensor, tensor

__all__ = ["Tensor", "launch", "profile", "tensor"]
