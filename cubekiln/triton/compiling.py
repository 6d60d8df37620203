"""Has Triton specialise and compile a kernel, as it does before a launch, but for a GPU that is not there."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.driver import driver
from triton.runtime.jit import JITFunction

from cubekiln.core.targets import Target
from cubekiln.triton.tensors import for_callbacks, with_tensors

_PLANE_DIM = 32
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Specialised:
    function: Any
    """The `JITFunction` inside any autotuner."""
    compiled: Any
    arguments: dict[str, Any]
    """Each parameter's, by name, as a grid's function gets it."""


@dataclass(frozen=True)
class _Driver:
    """All that Triton asks of a driver before it launches. Each target is a device, so each has its own cache."""

    target: Target

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.target.sm, _PLANE_DIM)

    def get_current_device(self) -> str:
        return f"cubekiln:{self.target.name}"

    def get_current_stream(self, _: object = None) -> int:
        return 0


def jit_function(kernel: Any) -> Any:
    while isinstance(kernel, Autotuner | Heuristics):
        kernel = kernel.fn
    if not isinstance(kernel, JITFunction):
        remedy = "Give a `@triton.jit` function, and leave TRITON_INTERPRET unset."
        raise TypeError(f"The kernel is a {type(kernel).__name__}. {remedy}")
    return kernel


def specialise(kernel: Any, args: tuple[Any, ...], keywords: Mapping[str, Any], target: Target) -> Specialised:
    """Triton's own errors come through as they are."""
    function = jit_function(kernel)
    args = tuple(map(for_callbacks, args))
    positional = dict(zip(function.arg_names, args, strict=False))
    keywords = {name: for_callbacks(value) for name, value in keywords.items()}
    with _driver_for(target):
        while kernel is not function:
            if isinstance(kernel, Heuristics):
                for name, heuristic in kernel.values.items():
                    keywords[name] = heuristic(positional | keywords)
            else:
                keywords = _configured(kernel, positional, keywords)
            kernel = kernel.fn
        bound = function.signature.bind(*args, **{k: v for k, v in keywords.items() if k in function.arg_names})
        bound.apply_defaults()
        for_triton = {name: with_tensors(name, value) for name, value in keywords.items()}
        compiled = function.run(*map(with_tensors, function.arg_names, args), grid=None, warmup=True, **for_triton)
    return Specialised(function, compiled, dict(bound.arguments))


def _configured(tuner: Any, positional: dict[str, Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Nothing can be timed, so it is the first config that agrees with the keywords. They win over any config."""
    tuner.nargs = positional
    try:
        configs = tuner.prune_configs(keywords)
    finally:
        tuner.nargs = None
    agreeing = (each for each in configs if all(keywords.get(k, v) == v for k, v in each.all_kwargs().items()))
    config = next(agreeing, configs[0])
    configured: dict[str, Any] = config.all_kwargs() | keywords
    if config.pre_hook:
        config.pre_hook(positional | configured)
    return configured


@contextmanager
def _driver_for(target: Target) -> Iterator[None]:
    """To ask Triton for its driver would start one, so its whole state is put back."""
    with _ONE_AT_A_TIME:
        earlier = dict(vars(driver))
        driver.set_active(_Driver(target))
        try:
            yield
        finally:
            vars(driver).update(earlier)
