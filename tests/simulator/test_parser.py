"""PTX's operands and declarations, and text that is no PTX."""

import random
import re
import struct

import pytest

from app import simulator
from app.simulator.ptx.expressions import evaluate
from app.simulator.ptx.operands import Address, Float, Integer, Negated, Paired, Sink, Special, Symbol, Vector
from app.simulator.ptx.parser import parse
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.core.diagnostics import KernelError
from tests.support.harness import build, ints, run_cuda


def statements(body):
    return parse(f".entry k() {{ .reg .b32 %r<9>; .reg .pred p; {body} }}").functions["k"].body


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(1+2)", 3),
        ("1 + 2 * 3 - 4 / 2", 5),
        ("-7 / 2", -3),
        ("-1 < 0", 1),
        ("-1 < 0U", 0),
        ("(.u64) -1 >> 60", 15),
        ("-16 >> 2", -4),
        ("(0xF0 & 0xCC) | 0xAA", 0xEA),
        ("~0xF0 & 0xFF ^ 0b11", 0x0C),
        ("WARP_SZ > 010 && !0 ? 1 << 4 : 2", 16),
        ("7 % 4", 3),
        ("0xFF00(0x1234)", 0x12),
        ("1.5 < 2.0", 1),
    ],
)
def test_constant_expressions(text, value):
    assert evaluate(text) == Integer(value)


def test_float_constants_keep_their_bits():
    assert evaluate("0f7FC00001") == Float(0x7FC00001, 4)
    assert evaluate("-1.5e0 * 2.") == Float(int.from_bytes(struct.pack(">d", -3.0)), 8)


def test_each_kind_of_operand():
    (statement,) = statements("@!p op %r1|p, _, %tid.x, x+8, [ %r1 + -4 ], [x+2*4], [16], [%r2, {%r1, 3}], {%r2, _};")
    pair, *others = statement.operands
    one, predicate, two = pair.first, pair.predicate, others[-1].items[0]
    assert (one.name, one.type, two.name, predicate.type) == ("%r1", "b32", "%r2", "pred")
    assert (statement.guard, pair) == (Negated(predicate), Paired(one, predicate))
    assert others == [
        Sink(),
        Special("%tid.x"),
        Symbol("x", 8),
        Address(one, -4),
        Address(Symbol("x"), 8),
        Address(None, 16),
        Address(two, 0, Vector((one, Integer(3)))),
        Vector((two, Sink())),
    ]


def test_a_name_means_its_innermost_declaration_so_far():
    body = statements("op p; { op p; .reg .b16 p, a<2>; .reg .b64 a; op p; op a; op a1; } op p;")
    assert [each.operands[0].type for each in body] == ["pred", "pred", "b16", "b64", "b16", "pred"]


def test_short_inner_lists_are_filled_with_zeros():
    variable = parse(".global .u32 x[][3] = {{1}, {2, 3}};").scope.variables["x"]
    assert (variable.size, [each.value for each in variable.initialiser]) == (24, [1, 0, 0, 2, 3, 0])


@pytest.mark.parametrize(
    ("asm", "expected"),
    [
        (".reg .v4 .b32 v, w; mov.v4.b32 v, {1, 2, %1, 4}; mov.v4.b32 w, v; add.u32 %0, w.z, w.a;", 9),
        (".reg .b128 q; .reg .b64 l, h; mov.b128 q, {1, 2, %1, 0}; mov.b128 {l, h}, q; cvt.u32.u64 %0, h;", 5),
        ("lop3.b32 %0, %1, 6, 8, (0xF0 & 0xCC) | 0xAA;", 12),
    ],
)
def test_vector_registers_and_expressions_run(asm, expected):
    run = run_cuda(f'asm("{{ {asm} }}" : "=r"(out[0]) : "r"(u + 5));', 1, out=ints(1))
    assert run.clean["out"].tolist() == [expected]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("add.u32 %r1, , 2;", "empty operand"),
        ("add.u32 %r1, %r2 %r3;", "`%r2 %r3`"),
        ("ld.u32 %r1, [%r2+];", "`%r2+`"),
        ("mov.b64 {%r1, %r2, 1;", "operand"),
        ("mov.u32 %r1, 1/0;", "division by zero"),
        ("mov.u32 %r1, " + "9" * 5000 + ";", "operand"),
        ("mov.u32 %r1, " + "(" * 5000 + "1;", "operand"),
        ("mov.u32 %r1, " + "-" * 5000 + "1;", "nests"),
        ("{" * 5000, "nest"),
        (".shared .align 0 .b8 x[4];", "declaration"),
        (".shared .b8 x[1] = {1, 2};", "declaration"),
        ("L: L:", "second label"),
        ("} }", "closes nothing"),
    ],
    ids=lambda each: each[:30],
)
def test_malformed_text_is_refused_with_its_line(text, named):
    with pytest.raises(UnsupportedError, match=re.escape(named)) as refusal:
        statements(f"/* two\nlines */\n{text}")
    assert refusal.value.text_line == 3


def test_mutated_ptx_loads_or_is_refused():
    body = r"""__shared__ int s[64]; s[u] = __shfl_sync(~0u, x[i], 1); __syncthreads();
        if (x[i] > 3) printf("%d", atomicAdd(x, s[x[i]])); else x[i] = sinf(x[i]);"""
    ptx, manifest = build(body, 64, {"x": ints(64)})
    tokens = re.findall(r"[\w%$]+|\s+|.", re.sub(r"//.*|\.loc.*", "", ptx))
    generator = random.Random(0)
    refusals = []
    for _ in range(150):
        mutant = [*tokens]
        mutant[generator.randrange(len(tokens))] = generator.choice([generator.choice(tokens), "", ",", ";"])
        try:
            simulator.load("".join(mutant), manifest)
        except KernelError as error:
            refusals += [each.code for each in error.diagnostics]
    assert set(refusals) == {"unsupported-ptx"}
