"""The fields of a run that ask the simulator for more, and what it answers to them."""

import base64

import pytest

from app.runtime.packing import MAX_VALUES
from tests.service.kernels import example, launch, launch_of, scale, stores_then_loads


def run(server, kernel, arguments, **fields):
    return server.ok("run", kernel=kernel, launch=arguments, **fields)


def refusal(server, **request):
    answer = server.http.post("/v1/run", json={"kernel": scale("refused"), "launch": launch(1)} | request)
    (diagnostic,) = answer.json()["diagnostics"]
    assert answer.status_code == 422
    return diagnostic["pointer"]


def test_findings_and_warnings_come_before_the_buffers(server):
    fields = list(run(server, example("race"), launch_of("race")))
    assert fields.index("findings") < fields.index("warnings") < fields.index("buffers")


@pytest.mark.parametrize(("name", "fix"), [("race", "`sync.sync`"), ("race_cubecl_0_12", "`sync_cube()`")])
def test_a_message_names_the_fix_in_the_kernels_own_form(server, name, fix):
    sent = run(server, example(name), launch_of(name))
    keyed = server.ok("run", key=sent["key"], launch=launch_of(name))
    assert all(f"Put {fix} between them." in answer["findings"][0]["message"] for answer in (sent, keyed))


def test_validate_reports_what_the_guard_drops_and_the_run_goes_on(server):
    assert run(server, example("scale"), launch(1, 2, 3, factor=2))["findings"] == []
    answer = run(server, example("scale"), launch(1, 2, 3, factor=2), validate=True)
    assert (answer["status"], answer["stdout"], answer["buffers"][0]["values"]) == ("ok", "", [2, 4, 6])
    found = [(f["kind"], f["pointer"], f["array"], f["index"], f["count"]) for f in answer["findings"]]
    assert found == [("out-of-bounds", f"/kernel/body/{op}", "x", 3, 61) for op in (2, 4)]
    assert run(server, example("scale"), launch(*range(64)), validate=True)["findings"] == []
    assert server.ok("run", key=answer["key"], launch=launch(1))["findings"] == []
    assert "drops this write" in server.http.get(f"/v1/artifacts/{answer['key']}/cuda").text


def test_unwritten_ranges_go_from_one_launch_to_the_next(server):
    empty = {"length": 4, "initialised": False}
    first = run(server, stores_then_loads(), launch() | {"buffers": [empty, empty]})
    assert (first["findings"], [each["unwritten"] for each in first["buffers"]]) == ([], [[[4, 16]], [[0, 16]]])
    second = run(server, example("scale"), launch() | {"buffers": first["buffers"][:1]})
    (finding,) = second["findings"]
    assert (finding["kind"], finding["index"], finding["count"]) == ("uninitialised", 1, 3)
    assert [access["pointer"] for access in finding["accesses"]] == ["/kernel/body/4", "/kernel/body/2"]
    assert "unwritten" not in second["buffers"][0]


@pytest.mark.parametrize("backend", ["ptx", "nvrtc"])
def test_counters_are_placed_in_the_request(server, backend):
    answer = run(server, example("scale"), launch(*range(64)), counters=True, options={"backend": backend})
    counters = answer["counters"]
    assert (counters["totals"]["global_store_sectors"], counters["estimate"], len(answer["buffers"])) == (8, False, 1)
    (store,) = (op for op in counters["ops"] if "global_store_sectors" in op["counts"])
    assert (store["pointer"], store["op_number"], store["problems"]) == ("/kernel/body/4", 4, [])


def test_a_sample_has_counts_and_no_buffers(server):
    data = base64.b64encode(bytes(100 * 256)).decode()
    arguments = launch() | {"cube_count": [100, 1, 1], "buffers": [{"data": data}]}
    answer = run(server, example("scale"), arguments, counters=True, sample=7)
    counters = answer["counters"]
    assert (answer["buffers"], counters["estimate"], counters["totals"]["global_load_sectors"]) == ([], True, 800)


@pytest.mark.parametrize("fields", [{"omit_buffers": True}, {"sample": 1}])
def test_an_answer_with_no_buffers_has_no_limit_on_their_values(server, fields):
    arguments = launch() | {"buffers": [{"length": MAX_VALUES + 1}]}
    answer = run(server, example("scale"), arguments, counters=True, **fields)
    assert (answer["status"], answer["buffers"], answer["counters"]["totals"]["global_load_sectors"]) == ("ok", [], 8)


def test_a_race_that_changes_the_results_is_also_a_warning(server):
    kernel = example("race")
    arguments = launch_of("race") | {"buffers": [{"values": list(range(64))}]}
    answer = run(server, kernel, arguments, schedules=6)
    (warning,) = answer["warnings"]
    assert (answer["schedules"], warning["kind"], "seed" in answer["findings"][0]) == (6, "race", False)
    assert run(server, kernel, arguments, seed=warning["seed"])["buffers"] != answer["buffers"]


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"counters": True, "device": "gpu"}, "/counters"),
        ({"schedules": 2, "device": "gpu"}, "/schedules"),
        ({"validate": True, "options": {"backend": "nvrtc"}}, "/validate"),
        ({"sample": 4}, "/sample"),
        ({"schedules": 0}, "/schedules"),
        ({"schedules": "many"}, "/schedules"),
        ({"validates": True}, "/validates"),
        ({"launch": launch() | {"buffers": [{"length": 2, "unwritten": [[4, 9]]}]}}, "/launch/buffers/0/unwritten/0"),
    ],
)
def test_what_cannot_be_honoured_is_refused(server, fields, pointer):
    assert refusal(server, **fields) == pointer
