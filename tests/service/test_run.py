import base64
import json
import math
import signal
from functools import reduce

import numpy as np
import pytest

from app.simulator.machine.layout import FIRST_BUFFER, region_base
from tests.support.daemons import eventually
from tests.support.kernels import endless, example, launch, launch_of, places, scale, stores_then_loads


def simulate(server, kernel, arguments, **more):
    return server.ok("run", kernel=kernel, launch=arguments, device="simulator", **more)


def test_scale(server):
    answer = simulate(server, example("scale"), launch(1, 2, 3, factor=2.5))
    assert (answer["device"], answer["target"], answer["status"]) == ("simulator", "sm_90", "ok")
    assert (answer["buffers"], answer["findings"], answer["stdout"]) == (
        [{"name": "x", "type": "f32", "values": [2.5, 5, 7.5]}],
        [],
        "",
    )
    assert "race" in answer["checks"]


def test_buffers_come_back_in_the_form_in_which_they_came(server):
    data = base64.b64encode(np.float32([1, 2]).tobytes()).decode()
    answer = simulate(server, example("scale"), launch() | {"buffers": [{"data": data}]})
    assert answer["buffers"] == [
        {"name": "x", "type": "f32", "data": base64.b64encode(np.float32([2.5, 5]).tobytes()).decode()}
    ]
    assert simulate(server, example("scale"), launch() | {"buffers": [{"length": 2}]})["buffers"] == [
        {"name": "x", "type": "f32", "values": [0, 0]}
    ]


def test_special_numbers_survive(server):
    request = {"kernel": example("scale"), "launch": launch("NaN", "-inf", "3", -0.0, "bare", factor=1)}
    answer = server.http.post("/v1/run", content=json.dumps(request).replace('"bare"', "-0")).json()
    values = answer["buffers"][0]["values"]
    assert values == ["NaN", "-inf", 3, 0, 0]
    assert [math.copysign(1, zero) for zero in values[3:]] == [-1, -1]


def test_a_race_points_at_both_ops_of_the_request(server):
    request = {"kernel": example("race")}
    answer = simulate(server, request["kernel"], launch_of("race"))
    finding = answer["findings"][0]
    assert (answer["status"], finding["kind"], finding["pointer"]) == ("ok", "race", finding["accesses"][0]["pointer"])
    assert len({(tuple(access["cube"]), tuple(access["unit"])) for access in finding["accesses"]}) == 2
    for access in finding["accesses"]:
        steps = access["pointer"].split("/")[1:]
        op = reduce(lambda value, step: value[int(step) if step.isdigit() else step], steps, request)
        assert op["op"] == {"read": "memory.load", "write": "memory.store"}[access["action"]]
        assert op["op"] in access["op"]


def test_a_finding_follows_the_request_in_hand_on_a_hit(server):
    kernel = example("saxpy_cubecl_0_11") | {"mode": "unchecked"}
    arguments = launch_of("saxpy_cubecl_0_11")
    arguments["buffers"][0] = {"values": [1]}
    first = simulate(server, kernel, arguments)
    second = simulate(server, kernel | {"text": "\n\n" + kernel["text"]}, arguments)
    assert (first["status"], second["cache"], first["findings"][0]["pointer"]) == ("fault", "hit", "/kernel/text")
    assert second["findings"][0]["line"] == first["findings"][0]["line"] + 2


def test_a_run_needs_no_second_build(server):
    built = server.ok("compile", kernel=scale(), target="sm_86", options={"fma": False})
    ran = server.ok("run", key=built["key"], launch=launch(), device="simulator")
    assert (ran["cache"], ran["key"], ran["buffers"]) == (
        "hit",
        built["key"],
        [{"name": "x", "type": "f32", "values": [2.5, 5, 7.5]}],
    )


def test_a_key_stands_for_its_kernel_target_and_options(server):
    built = server.ok("compile", kernel=scale(), target="sm_80", options={"fma": False, "backend": "nvrtc"})
    first, second = (server.ok("run", key=built["key"], launch=launch(), device="simulator") for _ in range(2))
    assert (first["buffers"], first["target"]) == ([{"name": "x", "type": "f32", "values": [2.5, 5, 7.5]}], "sm_80")
    assert (first["cache"], second) == ("miss", first | {"cache": "hit"})  # The simulator needs its line info.
    assert server.ok("run", key=first["key"], launch=launch(), device="simulator") == second
    kernel = server.http.get(f"/v1/artifacts/{built['key']}/ir").json()
    options = {"fma": False, "backend": "nvrtc", "line_info": True}
    assert server.ok("compile", kernel=kernel, target="sm_80", options=options)["key"] == first["key"]
    assert server.ok("run", key=built["key"], launch=launch(), device="simulator", target="sm_89")["target"] == "sm_89"


@pytest.mark.parametrize("name", ["race", "saxpy_cubecl_0_10", "saxpy_cubecl_0_11"])
def test_a_finding_by_key_names_the_same_ops(server, name):
    arguments = launch_of(name)
    if name != "race":
        arguments["buffers"][0] = {"values": [1]}
    sent = simulate(server, example(name) | {"mode": "unchecked"}, arguments)
    keyed = server.ok("run", key=sent["key"], launch=arguments, device="simulator")
    ours, theirs = keyed["findings"][0], sent["findings"][0]
    assert (ours["message"], ours["pointer"], ours["line"]) == (theirs["message"], "/key", None)
    assert "memory." in ours["op"]
    assert [access["op"] for access in ours["accesses"]] == [access["op"] for access in theirs["accesses"]]


def test_a_launch_that_overlaps_gets_a_build_that_allows_it(server):
    def bound(offset, **y):
        buffers = [{"values": [1, 2], "allocation": 7}, {"allocation": 7, "offset": offset, **y}]
        return launch(factor=9) | {"buffers": buffers}

    kernel = stores_then_loads()
    apart = simulate(server, kernel, bound(8, values=[3]))
    assert [buffer["values"] for buffer in apart["buffers"]] == [[9, 3], [3]]
    keyed = server.ok("run", key=apart["key"], launch=bound(0, length=1), device="simulator")
    assert keyed["buffers"] == [
        {"name": "x", "type": "f32", "values": [9, 9], "allocation": 7},
        {"name": "y", "type": "f32", "values": [9], "allocation": 7, "offset": 0},
    ]
    assert (keyed["cache"], keyed["findings"], keyed["key"] == apart["key"]) == ("miss", [], False)
    assert simulate(server, kernel, bound(0, length=1)) == keyed | {"cache": "hit"}
    answer = server.post("run", kernel=kernel, launch=bound(0, values=[3]))
    assert (answer.status_code, places(answer.json())) == (422, {("launch-overlap", "/launch/buffers/1")})


def test_check_overlap_names_the_option_unless_it_is_set(server):
    buffers = [{"values": [1, 2], "allocation": 7}, {"length": 1, "allocation": 7}]
    request = {"kernel": stores_then_loads(), "launch": launch(factor=9) | {"buffers": buffers}, "device": "simulator"}
    (finding,) = server.ok("run", **request, check_overlap=True)["findings"]
    assert (finding["kind"], len(finding["accesses"])) == ("race", 2)
    assert "`overlapping_buffers`" in finding["message"]
    assert server.ok("run", **request, check_overlap=True, options={"overlapping_buffers": True})["findings"] == []


def test_a_key_that_cannot_be_used(server):
    def refusal(**fields):
        answer = server.post("run", launch=launch_of("tma_load"), device="simulator", **fields)
        return answer.status_code, places(answer.json())

    key = server.ok("compile", kernel=example("tma_load"))["key"]
    for unknown in "0" * 40, "", "../entries/" + key, "k" * 5000:
        assert refusal(key=unknown) == (404, {("no-such-key", "/key")})
    assert refusal(key=key, target="sm_80") == (422, {("needs-architecture", "/key")})
    assert refusal(key=key, kernel=scale()) == (422, {("invalid-value", "/key")})
    assert refusal() == (422, {("missing-field", "/kernel")})


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"buffers": []}, ("launch-buffer-count", "/launch/buffers")),
        ({"buffers": [{"valus": [1]}]}, ("unknown-field", "/launch/buffers/0/valus")),
        ({"buffers": [{"values": [1, [2]]}]}, ("invalid-value", "/launch/buffers/0/values/1")),
        ({"buffers": [{"length": 2**40}]}, ("launch-too-large", "/launch/buffers/0/length")),
        (
            {"buffers": [{"length": 1, "tensor_map": {"type": "f32"}}]},
            ("missing-field", "/launch/buffers/0/tensor_map/shape"),
        ),
        ({"cube_count": [1, 1]}, ("missing-field", "/launch/cube_count/2")),
        ({"cube_count": [1, 1, 1, 1]}, ("invalid-value", "/launch/cube_count")),
        ({"scalars": {"factor": None}}, ("invalid-value", "/launch/scalars/factor")),
    ],
)
def test_a_launch_that_does_not_fit(server, change, place):
    answer = server.post("run", kernel=example("scale"), launch=launch() | change)
    assert (answer.status_code, places(answer.json())) == (422, {place})


def test_with_no_gpu(serve):
    server = serve(env={"CUDA_VISIBLE_DEVICES": ""})
    assert server.ok("run", kernel=scale(), launch=launch())["device"] == "simulator"
    answer = server.post("run", kernel=scale(), launch=launch(), device="gpu")
    assert (answer.status_code, places(answer.json())) == (503, {("no-gpu", "/device")})
    assert "`gpu` extra" in answer.json()["detail"]
    assert int(answer.headers["retry-after"]) > 0


@pytest.mark.parametrize("budget", [("--run-steps", 1000), ("--run-seconds", 0.2)])
def test_an_endless_run_is_inconclusive(serve, budget):
    server = serve(*budget)
    answer = simulate(server, endless(), launch())
    assert (answer["status"], answer["findings"]) == ("inconclusive", [])
    assert str(budget[1]) in answer["reason"].replace(",", "")
    assert simulate(server, scale(), launch())["status"] == "ok"


def test_a_fault_in_native_code_costs_one_child(serve, clients):
    def has_llvm(child):
        return any("libllvmlite" in each.path for each in child.memory_maps())

    server = serve("--native-engine", "always", "--run-seconds", 1.5)
    answer = clients.submit(simulate, server, endless(), launch())
    eventually(lambda: list(filter(has_llvm, server.children)))[0].send_signal(signal.SIGSEGV)
    assert answer.result()["status"] == "inconclusive"
    assert not any(map(has_llvm, server.children))


def test_a_kernel_that_is_sent_again_gets_the_same_answer_unless_its_settings_differ(serve):
    server = serve()
    request = {"kernel": example("race") | {"name": "again"}, "launch": launch_of("race")}
    first, second = (server.ok("run", **request) for _ in range(2))
    assert (first["cache"], second) == ("miss", first | {"cache": "hit"})
    others = [server.ok("run", **request, **change) for change in ({"target": "sm_80"}, {"options": {"fma": False}})]
    assert len({answer["key"] for answer in (first, *others)}) == 3


def test_a_wild_store_into_a_buffer_that_is_only_read_is_no_bug_of_ours(server):
    kernel = stores_then_loads() | {"address_type": "u64", "mode": "unchecked"}
    kernel["body"][0]["index"] = (region_base(FIRST_BUFFER + 1) - region_base(FIRST_BUFFER)) // 4
    zeros = launch() | {"buffers": [{"length": 8}, {"length": 8}]}
    [finding] = simulate(server, kernel, zeros)["findings"]
    assert (finding["kind"], finding["array"]) == ("out-of-bounds", "y")
    # NVRTC's PTX does not show the index, so there the store lands.
    assert simulate(server, kernel, zeros, options={"backend": "nvrtc"})["buffers"][1]["values"][0] == 2.5
