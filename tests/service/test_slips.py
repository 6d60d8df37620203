"""Slips of the pen that every client must hear of."""

import json

import pytest

import cubekiln
from tests.support.kernels import scale

TWICE = json.dumps(scale("twice")).replace('"rhs": "factor"', '"rhs": "factor", "rhs": "v"')


def faults(diagnostics):
    return [(each["code"], each["pointer"]) for each in diagnostics]


@pytest.mark.parametrize("route", ["verify", "compile", "run"])
def test_a_field_that_is_given_twice_is_refused_at_its_place(server, route):
    body = f'{{"target": "sm_80", "kernel": {TWICE}, "t\\u0061rget": "sm_90"}}'
    answer = server.http.post(f"/v1/{route}", content=body)
    assert answer.status_code == 422
    assert faults(answer.json()["diagnostics"]) == [
        ("duplicate-field", "/target"),
        ("duplicate-field", "/kernel/body/3/rhs"),
    ]


def test_a_batch_fails_the_item_that_has_a_field_twice(server):
    sound = json.dumps(scale("once"))
    items = f'[{{"kernel": {TWICE}}}, {{"kernel": {sound}, "targets": ["sm_80"], "targets": ["sm_90"]}}]'
    batch = server.finished(server.http.post("/v1/batches", content=f'{{"items": {items}}}').json()["id"])
    assert [faults(item["diagnostics"]) for item in batch["items"]] == [
        [("duplicate-field", "/items/0/kernel/body/3/rhs")],
        [("duplicate-field", "/items/1/targets")],
    ]
    whole = server.http.post("/v1/batches", content=f'{{"items": {items}, "items": {items}}}')
    assert faults(whole.json()["diagnostics"]) == [("duplicate-field", "/items")]


def test_python_refuses_it_before_its_own_parser_can_drop_one(server):
    with pytest.raises(cubekiln.KernelError, match="`rhs` is given more than once") as refusal:
        cubekiln.Client(server.url).compile(TWICE)
    assert refusal.value.diagnostics[0].pointer == "/kernel/body/3/rhs"


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"op": "math.f_max"}, "Did you mean `cmp.f_max`?"),
        ({"op": "math.min"}, "Did you mean `cmp.f_min`?"),
        ({"op": "math.f_sum"}, "Did you mean `math.f_sub`?"),  # `plane.f_sum` has other operands.
        ({"rhs": {"op": "math.f_add", "lhs": "v", "rhs": 1}}, "Give it a name first"),
    ],
)
def test_a_message_names_the_remedy(server, change, remedy):
    kernel = scale()
    kernel["body"][3] |= change
    (diagnostic,) = server.post("verify", kernel=kernel).json()["diagnostics"]
    assert remedy in diagnostic["message"]
