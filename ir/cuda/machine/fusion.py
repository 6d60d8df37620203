"""Joins ops that one instruction can do, in place. Only now is it known which values have a single use."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from ir.compilation import Compilation
from ir.core import Op, Region, Value
from ir.cuda import ops as cuda
from ir.cuda.machine import ops
from ir.dialects import cmp, general, math
from ir.options import Options


def fuse(compilation: Compilation) -> None:
    body = compilation.kernel.body
    uses = Counter(chain.from_iterable([op.operands for op in body.walk()]))
    _Fusion(uses, compilation.options).region(body)


class _Fusion:
    def __init__(self, uses: Counter[Value], options: Options) -> None:
        self.uses = uses
        self.pairs = {
            math.I_ADD: {math.I_MUL: ops.MULTIPLY_ADD},
            math.F_ADD: {math.F_MUL: math.FMA} if options.fma else {},
            general.BOOL_AND: dict.fromkeys(cmp.COMPARISONS, ops.TEST_AND),
        }
        """For an op, what it becomes with each kind of op that may make one of its operands."""

    def region(self, region: Region) -> None:
        earlier, absorbed = set(region.ops), set[Op | None]()
        divisions: dict[tuple[Value, ...], list[Op]] = {}
        for op in region.ops:
            if op.definition in self.pairs:
                absorbed.add(self.absorb(op, earlier))
            elif op.definition is ops.CIRCULAR:
                self.narrow(op)
            elif op.definition in (cuda.QUOTIENT, cuda.REMAINDER):
                divisions.setdefault(tuple(op.operands), []).append(op)
            elif op.regions:
                for inner in op.regions:
                    self.region(inner)
        region.ops = [op for op in region.ops if op not in absorbed]
        if divisions:
            region.ops = _with_shared_divisions(region.ops, divisions.values())

    def narrow(self, circular: Op) -> None:
        results = zip(circular.attrs["wanted"], circular.results, strict=True)
        used = {name: result for name, result in results if self.uses[result]}
        circular.attrs = {**circular.attrs, "wanted": tuple(used)}
        circular.results = tuple(used.values())

    def absorb(self, op: Op, neighbours: set[Op]) -> Op | None:
        """Returns the op that is no longer needed. One from another region may run less often than this."""
        fused = self.pairs[op.definition]
        for value, other in (op.operands, op.operands[::-1]):
            inner = value.op
            if inner and inner.definition in fused and self.uses[value] == 1 and inner in neighbours:
                op.definition = fused[inner.definition]
                op.operands = (*inner.operands, other)
                if op.definition is ops.TEST_AND:
                    op.attrs = {"test": inner.definition.name}
                return inner
        return None


def _with_shared_divisions(region: list[Op], groups: Iterable[list[Op]]) -> list[Op]:
    """Each group has the quotients and remainders of one pair of operands."""
    replaced: dict[Op, Sequence[Op]] = {}
    for first, *others in groups:
        if len(others) == 1 and others[0].definition is not first.definition:
            replaced[first], replaced[others[0]] = _divmod(first, others[0]), ()
    return [new for op in region for new in replaced.get(op, (op,))]


def _divmod(first: Op, second: Op) -> Sequence[Op]:
    """Beside its quotient, a remainder is a product and a difference. The assembler would correct each on its own."""
    quotient, remainder = (first, second) if first.definition is cuda.QUOTIENT else (second, first)
    dividend, divisor = quotient.operands
    product = Op(math.I_MUL, (quotient.result, divisor), origin=remainder.origin)
    product.results = (Value(dividend.type, None, product),)
    remainder.definition, remainder.operands = math.I_SUB, (dividend, product.result)
    return quotient, product, remainder
