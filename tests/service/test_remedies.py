"""A message names the change that mends the request. `tests/web` sees one of each kind in Swagger UI."""

import io
import zipfile

import pytest

from tests.support.kernels import launch, scale


def message(answer):
    (diagnostic,) = answer.json()["diagnostics"]
    return diagnostic["message"]


@pytest.mark.parametrize(
    ("op", "operand", "meant"),
    [
        ("math.add", "v", "`math.f_add`"),
        ("math.add", "i", "`math.i_add`"),
        ("mul", "v", "`math.f_mul`"),
        ("math.div", "i", "`math.u_div`"),
        ("math.f_mull", "v", "`math.f_mul`"),
        ("cmp.less_than", "v", "`cmp.f_less_than`"),
    ],
)
def test_an_unknown_op_gets_the_one_that_takes_its_operands(server, op, operand, meant):
    kernel = scale()
    kernel["body"].append({"op": op, "lhs": operand, "rhs": operand})
    assert message(server.post("verify", kernel=kernel)).endswith(f"Did you mean {meant}?")


@pytest.mark.parametrize(
    ("part", "field", "home"),
    [
        ("kernel", "target", "at the top of the request"),
        ("kernel", "fast_math", "inside `options`"),
        ("kernel", "cube_count", "inside the `launch`"),
        ("launch", "mode", "inside `kernel`"),
        ("launch", "device", "at the top of the request"),
        (None, "scalars", "inside the `launch`"),
    ],
)
def test_a_misplaced_field_is_told_where_it_belongs(server, part, field, home):
    request = {"kernel": scale(), "launch": launch()}
    (request[part] if part else request)[field] = 1
    assert f"it belongs {home}" in message(server.post("run", **request))


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ('{"items": [\n  {"kernel": {}},\n]}', "comma after the last item, near line 3, column 1"),
        ('{"items": [\n  {"é€": 1 "target": 2}]}', "at line 2, column 12"),
        ('{"items": [\n  // none\n]}', "comment at line 2, column 3"),
        ('{"items": [\n', "at line 2, column 1"),
    ],
)
@pytest.mark.parametrize("route", ["batches", "compile"])
def test_a_typo_has_a_line_and_a_column(server, route, body, place):
    assert place in message(server.http.post(f"/v1/{route}", content=body))


def test_a_pasted_key_works_with_spaces_and_is_called_malformed_when_cut(server):
    key = server.ok("compile", kernel=scale())["key"]
    assert ".entry" in server.http.get(f"/v1/artifacts/%20{key}%20/ptx").text
    assert server.ok("run", key=f"{key}\n", launch=launch())["status"] == "ok"
    assert "malformed" in message(server.http.get(f"/v1/artifacts/{key[:-1]}/ptx"))
    assert "malformed" in message(server.post("run", key=f'"{key}"', launch=launch()))
    assert "expired" in message(server.post("run", key="0" * len(key), launch=launch()))


def test_an_archive_tells_apart_builds_with_one_name_and_target(server):
    items = [{"kernel": scale("twin"), "options": {"fma": fma}} for fma in (True, False)]
    batch = server.finished(server.ok("batches", items=items)["id"])
    archive = zipfile.ZipFile(io.BytesIO(server.http.get(f"/v1/batches/{batch['id']}%20/archive").content))
    for key in (item["key"] for item in batch["items"]):
        assert archive.read(f"by-name/twin_kernel/sm_90-{key}/kernel.ptx") == archive.read(f"{key}/kernel.ptx")
