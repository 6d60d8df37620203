"""The mock of CuPy takes no call that the installed CuPy would refuse."""

import inspect
import re
from types import ModuleType

import numpy as np
import pytest

from cubekiln.gpu.streams import Handle
from tests.support.mocking import fresh_mock

cupy = pytest.importorskip("cupy")

PYTHON_TYPES = {"intptr_t": "int", "size_t": "int"}


@pytest.fixture(scope="module")
def mock():
    mocked = fresh_mock()["cupy.cuda"]
    assert mocked is not cupy.cuda
    return mocked


def pairs(ours, theirs):
    """Each public name of the mock, with what CuPy has under it."""
    is_module = isinstance(ours, ModuleType)
    for name in ours.__all__ if is_module else [name for name in vars(ours) if not name.startswith("_")]:
        own, real = getattr(ours, name), getattr(theirs, name)
        if not isinstance(own, ModuleType):
            yield name, own, real
        if isinstance(own, ModuleType | type):
            yield from pairs(own, real)


def parameters(function):
    """As `type name` or `name`. Cython writes them in the first line of the docs."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        declared = re.match(r"[\w.]+\((.*?)\)", function.__doc__)[1]
        declared = re.sub("=[^,]*", "", declared)
        return [" ".join(PYTHON_TYPES.get(word, word) for word in each.split()) for each in declared.split(",") if each]
    return [each.name if each.annotation is each.empty else f"{each.annotation.__name__} {each.name}" for each in found]


def test_every_name_has_cupys_value_or_parameters(mock):
    compared = {}
    for name, own, real in pairs(mock, cupy.cuda):
        compared[name] = (parameters(own), parameters(real)) if callable(own) else (own, real)
    assert {name: pair for name, pair in compared.items() if pair[0] != pair[1]} == {}
    assert compared["memcpy"][1] == ["int dst", "int src", "int size", "int kind"]
    assert {"load", "record", "CUDADriverError", "memcpyHostToDevice"} < set(compared)


@pytest.mark.parametrize(
    ("grid", "keywords", "is_right"),
    [
        ((1, 1, 1), {"shared_mem": 0, "enable_cooperative_groups": True}, True),
        ([1, 1, 1], {}, False),
        ((1, 1, 1), {"shared_memory": 0}, False),
    ],
)
def test_a_launch_is_called_as_cupys_is(mock, grid, keywords, is_right):
    """This call has no signature to read. With no function behind it, CuPy's fails once it has taken its arguments."""

    def takes(function):
        try:
            function(grid, (1, 1, 1), [np.uint64(0)], **keywords)
        except (TypeError, RuntimeError) as fault:
            return isinstance(fault, RuntimeError)
        return True

    module = mock.function.Module()
    module.load(b"census")
    real = cupy.cuda.function.Function
    assert takes(module.get_function("census")) == takes(real.__new__(real)) == is_right
    assert hasattr(real, "ptr")


def test_a_misspelt_call_or_a_wrong_type_is_refused(mock):
    with pytest.raises(AttributeError):
        mock.runtime.deviceSynchronise()
    with pytest.raises(TypeError):
        mock.function.Module().load("text")


def test_a_stream_is_borrowed_as_cupy_does_it(mock):
    for cuda in mock, cupy.cuda:
        assert [cuda.Stream.from_external(Handle(address)).ptr for address in (0, 1, 1 << 40)] == [0, 1, 1 << 40]
    assert hasattr(cupy.cuda.runtime.PointerAttributes, "device")
    assert hasattr(cupy.cuda.Device, "id")
