"""A value in a listing, which NumPy code can take for an array. Whatever it does not know raises an error."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from app.simulator.native.tracing import ufuncs
from app.simulator.native.tracing.listing import BOOL, WORD, Listing, Shape, Traced, UntraceableError, type_of
from app.simulator.numerics import rounding
from app.simulator.numerics.arrays import Array
from ir.limits import PLANE_DIM

_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)


class Value(NDArrayOperatorsMixin):
    __slots__ = ("dtype", "listing", "shape", "text")

    def __init__(self, listing: Listing, text: str, dtype: np.dtype, shape: Shape = ()) -> None:
        self.listing = listing
        self.text = text
        self.dtype = dtype
        self.shape = shape

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.shape)

    @property
    def typed(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise UntraceableError("a branch on a traced value")

    def __array__(self, *_: object, **__: object) -> Array:
        raise UntraceableError("a function that needs NumPy's own array")

    def derive(self, expression: str, dtype: np.dtype | None = None, shape: Shape | None = None) -> "Value":
        """The result of one more instruction."""
        result = Value(self.listing, "", self.dtype if dtype is None else dtype, self.shape if shape is None else shape)
        result.text = self.listing.assign(expression, max(self.nbytes, result.nbytes))
        return result

    def cast(self, opcode: str, dtype: np.dtype, shape: Shape | None = None) -> "Value":
        shape = self.shape if shape is None else shape
        return self.derive(f"{opcode} {self.typed} to {type_of(dtype, shape)}", dtype, shape)

    def intrinsic(self, name: str, *others: "Value") -> "Value":
        scalar = f"{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.itemsize}"
        function = f"{self.type} @llvm.{name}.{f'v{self.size}' if self.shape else ''}{scalar}"
        self.listing.declare(f"{function}({', '.join(each.type for each in (self, *others))})")
        return self.derive(f"call {function}({', '.join(each.typed for each in (self, *others))})")

    def element(self, position: "Value") -> "Value":
        return self.derive(f"extractelement {self.typed}, {position.typed}", shape=())

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Traced:
        return self if self.dtype == dtype else ufuncs.convert(self, np.dtype(dtype))

    def view(self, dtype: DTypeLike) -> Traced:
        dtype = np.dtype(dtype)
        if (dtype == BOOL) != (self.dtype == BOOL):
            raise UntraceableError("the byte of a flag")
        shape = np.empty(self.shape, self.dtype).view(dtype).shape
        if type_of(dtype, shape) == self.type:
            return Value(self.listing, self.text, dtype, shape)
        return self.cast("bitcast", dtype, shape)

    def arranged(self, arrange: Callable[[Array], Array]) -> Traced:
        """`arrange` may only move, repeat or leave out elements. It is given their positions."""
        places = np.asarray(arrange(np.arange(self.size).reshape(self.shape)))
        if not places.shape or not places.size:
            raise UntraceableError("one element of an array")
        if not self.shape:
            one = f"insertelement {type_of(self.dtype, (1,))} poison, {self.typed}, i32 0"
            return self.derive(one, shape=(1,)).arranged(lambda _: places)
        mask, mixes_lanes = _shuffle_mask(places.tobytes(), self.size)
        if mask is None:
            return Value(self.listing, self.text, self.dtype, places.shape)
        if mixes_lanes:
            self.listing.mix_lanes()
        return self.derive(f"shufflevector {self.typed}, {self.type} poison, {mask}", shape=places.shape)

    def __getitem__(self, index: Any) -> Traced:
        return self.arranged(lambda places: places[index])

    def reshape(self, *shape: Any) -> Traced:
        return self.arranged(lambda places: places.reshape(*shape))

    def transpose(self, *axes: int) -> Traced:
        return self.arranged(lambda places: places.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> Traced:
        return self.arranged(lambda places: places.swapaxes(first, second))

    def ravel(self) -> Traced:
        return self.reshape(-1)

    @property
    def T(self) -> list[Traced]:  # noqa: N802
        """Only to go through the columns."""
        _, columns = self.shape
        return [self[:, column] for column in range(columns)]

    def any(self) -> bool:
        """The steps ask this before they report a fault, so the trace follows the path without one."""
        self.listing.assume_none(self.astype(BOOL))
        return False

    def all(self) -> bool:
        """The steps ask this before they take a shortcut, so the trace follows the general path."""
        return False

    def twin_of(self, function: Callable[..., Any]) -> Callable[..., Traced]:
        return _TWINS[function]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Traced:
        if method != "__call__" or ufunc not in ufuncs.UFUNCS or options.keys() - {"dtype"}:
            raise UntraceableError(f"this use of {ufunc.__name__}")
        if ufunc in _ORDERS and not all(_fits(each, self.dtype) for each in inputs):
            return ufunc(*(each.astype(WORD) if each is self else each for each in inputs))
        operands = _strengthened(inputs)
        if ufunc in (np.add, np.multiply) and self.shape and self.dtype.kind in "iu":
            operands = list(map(_as_array, operands))  # Such as an address's offset, of which a kernel has many.
        types = _loop_types(ufunc, tuple(each.dtype for each in operands), options.get("dtype"))
        return ufuncs.UFUNCS[ufunc](*_together(self.listing, operands, types))

    def __array_function__(
        self, function: Callable[..., Any], _: object, arguments: Sequence[Any], options: dict[str, Any]
    ) -> Traced:
        if function is np.empty:
            return _Unfilled(self.listing, "zeroinitializer", np.dtype(arguments[1]), tuple(arguments[0]))
        if function not in _FUNCTIONS:
            raise UntraceableError(function.__name__)
        return _FUNCTIONS[function](*arguments, **options)


class _Unfilled(Value):
    """A new array, which is the only kind that a step changes in place."""

    __slots__ = ()

    def __setitem__(self, index: Any, values: Any) -> None:
        places = np.arange(self.size).reshape(self.shape)
        given = lift(self.listing, values, self.dtype, places[index].shape)
        sources = np.zeros_like(places)
        sources[index] = np.arange(given.size).reshape(given.shape)
        is_given = np.zeros(self.shape, bool)
        is_given[index] = True
        widened = given.derive(f"shufflevector {given.typed}, {given.type} poison, {_mask(sources)}", shape=self.shape)
        merged = _mask(places + is_given * self.size)
        self.text = self.derive(f"shufflevector {self.typed}, {widened.typed}, {merged}").text


def _mask(places: Array) -> str:
    return f"<{places.size} x i32> <{', '.join(f'i32 {place}' for place in places.ravel().tolist())}>"


@cache
def _shuffle_mask(encoded: bytes, size: int) -> tuple[str | None, bool]:
    """None if nothing moves. Also says whether an element of a plane's array leaves its lane."""
    places = np.frombuffer(encoded, np.intp)
    if np.array_equal(places, np.arange(size)):
        return None, False
    lanes = np.arange(len(places)) * PLANE_DIM // len(places)
    stays = len(places) % PLANE_DIM == 0 and np.array_equal(places * PLANE_DIM // size, lanes)
    return _mask(places), size % PLANE_DIM == 0 and not stays


def lift(listing: Listing, given: Any, dtype: np.dtype, shape: Shape) -> Traced:
    """Any array or number as a value of this type and shape."""
    if isinstance(given, Value):
        value = given.astype(dtype)
    else:
        value = _constant(listing, np.asarray(given).astype(dtype), isinstance(given, np.ndarray))
    return value if value.shape == shape else value.arranged(partial(np.broadcast_to, shape=shape))


def _constant(listing: Listing, array: Array, may_vary: bool) -> Traced:
    """An array with one value may be an instruction's immediate, so the listing can make an operand of it."""
    whole = array.dtype if array.dtype == BOOL else np.dtype(f"i{array.itemsize}")
    words = [int(word) for word in array.ravel().view(whole).tolist()]
    if len(set(words)) > 1:
        elements = ", ".join(f"{type_of(whole, ())} {word}" for word in words)
        return Value(listing, f"<{elements}>", whole, array.shape).view(array.dtype)
    if may_vary and (operand := listing.operand(words[0])):
        return Value(listing, operand, WORD).astype(whole).view(array.dtype)
    return Value(listing, str(words[0]), whole).view(array.dtype)


def _as_array(operand: Any) -> Any:
    return operand if isinstance(operand, Value) else np.asarray(operand)


def _fits(operand: Any, dtype: np.dtype) -> bool:
    """NumPy compares an integer with any of Python's, even one that its type cannot hold."""
    if type(operand) is not int or dtype.kind not in "iu" or dtype.itemsize == WORD.itemsize:
        return True
    return np.iinfo(dtype).min <= operand <= np.iinfo(dtype).max


def _strengthened(operands: Sequence[Any]) -> list[Any]:
    """Python's numbers take their type from the arrays beside them."""
    if all(hasattr(each, "dtype") for each in operands):
        return list(operands)
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in operands))
    return [each if hasattr(each, "dtype") else dtype.type(each) for each in operands]


@cache
def _loop_types(ufunc: np.ufunc, given: tuple[np.dtype, ...], result: DTypeLike | None) -> tuple[np.dtype, ...]:
    signature = {} if result is None else {"signature": (None,) * ufunc.nin + (np.dtype(result),)}
    types: tuple[np.dtype, ...] = ufunc.resolve_dtypes(given + (None,) * ufunc.nout, **signature)  # type: ignore[arg-type]
    return types[: ufunc.nin]


def _together(listing: Listing, operands: Sequence[Any], types: Sequence[np.dtype]) -> list[Traced]:
    shapes = {each.shape for each in operands} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    return [lift(listing, each, dtype, shape) for each, dtype in zip(operands, types, strict=True)]


def _broadcast(*operands: Any) -> list[Traced]:
    return _together(_listing_of(operands), operands, [each.dtype for each in operands])


def _listing_of(operands: Sequence[Any]) -> Listing:
    return next(each.listing for each in operands if isinstance(each, Value))


def _where(condition: Any, *choices: Any) -> Traced:
    operands = [*_strengthened([condition]), *_strengthened(choices)]
    dtype = np.result_type(operands[1].dtype, operands[2].dtype)
    test, chosen, other = _together(_listing_of(operands), operands, (BOOL, dtype, dtype))
    return chosen.derive(f"select {test.typed}, {chosen.typed}, {other.typed}")


def _flatnonzero(flags: Value) -> Array:
    return np.flatnonzero([flags.any()])


def _fma(a: Any, b: Any, c: Any, rounding: str = "rn") -> Traced:
    if rounding != "rn":
        raise UntraceableError("an f64 fma that rounds in a direction")
    return ufuncs.fused_multiply_add(*_broadcast(a, b, c))


_FUNCTIONS: MappingProxyType[Callable[..., Any], Callable[..., Traced]] = MappingProxyType(
    {
        np.where: _where,
        np.clip: lambda values, low, high: np.minimum(np.maximum(values, low), high),
        np.flatnonzero: _flatnonzero,
        np.broadcast_arrays: _broadcast,
        np.ascontiguousarray: lambda values: values,
        np.tile: lambda values, times: values.arranged(lambda places: np.tile(places, times)),
    }
)
_TWINS: MappingProxyType[Callable[..., Any], Callable[..., Traced]] = MappingProxyType(
    {rounding.fma_f32: _fma, rounding.fma_f64: _fma}
)
