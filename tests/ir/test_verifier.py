import ast
import inspect
from pathlib import Path

import pytest

import ir
from cubekiln.core.diagnostics import MAX_DIAGNOSTICS, Invalid, KernelError
from cubekiln.core.targets import TARGETS
from ir import compiler
from ir.dialects import OPS
from tests.ir import broken, broken_cubecl
from tests.support.samples import AT, in_its_place, kernel, sample
from tests.support.sketch import errors, read

BROKEN = [*broken.DOCUMENTS, *broken.RULES, *broken.FOREIGN, *broken_cubecl.PRINTED, *broken_cubecl.SERDE]
OPERANDS = [(name, operand) for name, op in OPS.items() for operand in op.operands]


@pytest.mark.parametrize(("document", "code", "place"), BROKEN, ids=[code for _, code, _ in BROKEN])
def test_one_mistake_gives_one_error_in_its_place(document, code, place):
    assert [(error.code, error.line or error.pointer) for error in errors(document)] == [(code, place)]


def test_no_rule_is_left_unbroken(monkeypatch):
    """Every line of the compiler that makes an error is reached by a kernel above."""
    reached, original = set(), Invalid.__init__

    def recording(self, *arguments):
        caller = inspect.currentframe().f_back
        for frame in (caller, caller.f_back):
            reached.add((frame.f_code.co_filename, frame.f_lineno))
        original(self, *arguments)

    monkeypatch.setattr(Invalid, "__init__", recording)
    for document, _, _ in BROKEN:
        errors(document)
    errors(kernel(cluster_dim=[2, 1, 1]), "sm_80")
    errors(kernel(sample("matrix.wgmma")), "sm_100")
    with pytest.raises(KernelError, match="does not take inline assembly"):
        compiler.check(read(kernel(sample("cube.asm"))), TARGETS["sm_90"], allow_asm=False)
    rules = {
        (str(path), node.lineno)
        for path in Path(ir.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Invalid", "self.refusal")
    }
    assert len(rules) > 100
    assert sorted(rules - reached) == []


@pytest.mark.parametrize(("name", "operand"), OPERANDS, ids=[f"{name}-{operand.name}" for name, operand in OPERANDS])
def test_each_operand_refuses_a_wrong_type(name, operand):
    wrong = "f32" if operand.name == "tensor_map" else "map"
    changed = sample(name, **{operand.name: [wrong] if operand.many else wrong})
    error = errors(kernel(in_its_place(changed)))[0]
    assert error.code == "type-mismatch"
    assert error.pointer.removesuffix("/0").endswith(f"/{operand.name}")
    assert name in error.op


def test_all_errors_come_at_once_with_remedies_and_none_follows_from_another():
    found = errors(
        kernel(
            {"result": "first", "op": "memory.laod", "ptr": "g"},
            sample("math.f_neg", input="first"),
            {"op": "memory.store", "ptr": "g", "vaule": "f32"},
            sample("math.f_neg", input="locl"),
            sample("math.f_neg", input="g"),
            sample("cube.read_builtin", builtin="UnitPosx"),
        )
    )
    remedies = ["`memory.load`?", "`value`?", "`local`?", "Read it with `memory.load`.", "`UnitPosX`?"]
    assert [error.message.endswith(remedy) for error, remedy in zip(found, remedies, strict=True)] == [True] * 5


def test_errors_are_capped_and_do_not_echo_the_body():
    with pytest.raises(KernelError) as caught:
        read(kernel(*[{"op": "x" * 5000, "y" * 5000: 1}] * (MAX_DIAGNOSTICS + 1)))
    assert caught.value.truncated
    assert len(caught.value.diagnostics) == MAX_DIAGNOSTICS
    assert max(len(repr(error)) for error in caught.value.diagnostics) < 400


def warnings(document):
    return [(warning.code, warning.pointer) for warning in compiler.check(read(document), TARGETS["sm_90"])]


def test_what_may_be_meant_is_only_a_warning():
    assert warnings(kernel()) == []
    assert warnings(kernel(sample("memory.index", base="shared", index=256))) == [("index-out-of-range", AT)]
    uninitialised = sample("memory.declare_variable", value_ty="barrier<Cube>", addr_space="Shared")
    assert warnings(kernel(body=[uninitialised])) == [("barrier-not-initialised", "/body/0")]
