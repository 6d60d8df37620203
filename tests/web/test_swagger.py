"""Swagger UI, as a new user meets it."""

import io
import json
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.service.test_openapi import examples
from tests.support.kernels import example, scale
from tests.web.pages import Console, open_page


def opened(page, operation):
    block = page.locator(f".opblock[id$='-{operation}']")
    if "is-open" not in block.get_attribute("class"):
        block.locator(".opblock-summary-control").click()
    return block


def execute(page, operation, chosen=None, body=None, **parameters):
    """Gives the part of the page that shows the answer."""
    block = opened(page, operation)
    if chosen:
        block.locator(".examples-select select").select_option(chosen)
    if body:
        block.locator("textarea").fill(body if isinstance(body, str) else json.dumps(body))
    for name, value in parameters.items():
        field = block.locator(f"tr[data-param-name={name}] :is(input, select)")
        (field.select_option if name == "output" else field.fill)(value)
        expect(field).to_have_value(value)
    with page.expect_response("**/v1/**") as exchange:
        block.locator("button.execute").click()
    answer = block.locator(".live-responses-table tbody")
    expect(answer.locator(".response-col_status")).to_have_text(str(exchange.value.status))
    return answer


def title(name):
    return f".json-schema-2020-12__title:text-is('{name}')"


def schema(page, name):
    heading = page.locator(f".models > div > article > div > button {title(name)}")
    heading.click()
    return heading.locator("xpath=ancestor::article")


@pytest.fixture(scope="module")
def shared_page(browser, server):
    console = Console(server.url, refusals=[400, 404, 422])
    page = open_page(browser, console, "/docs")
    yield page, console
    page.close()


@pytest.fixture
def swagger(shared_page):
    """An operation keeps the body that an earlier test gave it."""
    page, console = shared_page
    page.bring_to_front()
    yield page
    open_parts = page.locator(".opblock.is-open .opblock-summary-control, .models.is-open .models-control")
    open_parts.evaluate_all("parts => parts.forEach((part) => part.click())")
    complaints, console.complaints = console.complaints, []
    assert complaints == []


def test_every_example_says_what_it_is_and_executes_with_a_token(visit, serve):
    server = serve("--token", "let-me-in")
    page = visit("/docs", origin=server.url, refusals=[422])
    page.locator("button.authorize").click()
    page.locator(".modal-ux input").fill("let-me-in")
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    listed = list(examples(server.http.get("/openapi.json").json()))
    assert len(listed) >= 14
    for path, operation, name, described, status in listed:
        with page.expect_response(server.url + path) as exchange:
            execute(page, operation["operationId"], chosen=name)
        assert (exchange.value.request.post_data_json, exchange.value.status) == (described["value"], status)
        about = described["description"].replace("`", "")
        assert len(about.split()) > 12
        expect(opened(page, operation["operationId"]).locator(".example__section").first).to_contain_text(about)
        if name == "cuda-race":
            expect(page.locator(".outputs li").first).to_contain_text("race: The read of `partial`")

    execute(page, "compile_kernel", chosen="elementwise")
    with page.expect_popup() as popup:
        page.locator(".outputs").get_by_role("link", name="ptx").click()
    expect(popup.value.locator("pre")).to_contain_text(".entry scale_kernel")
    popup.value.close()
    with page.expect_download() as started:
        page.locator(".outputs").get_by_role("link", name="cubin").click()
    assert Path(started.value.path()).read_bytes().startswith(b"\x7fELF")


def test_a_compile_shows_its_texts_unescaped_and_links_to_each_output(swagger):
    expect(opened(swagger, "compile_kernel").locator(".opblock-description")).to_contain_text("/v1/artifacts")
    answer = execute(swagger, "compile_kernel", body={"kernel": example("scale")})
    assert "\n.target sm_90a\n" in answer.locator("[data-output=ptx]").inner_text()
    expect(answer.locator(".outputs a")).to_have_text(["cuda", "ptx", "cubin", "sass", "ir", "listing", "map"])
    with swagger.expect_popup() as popup:
        answer.get_by_role("link", name="sass").click()
    expect(popup.value.locator("pre")).to_contain_text("FMUL")
    popup.value.close()


def test_the_op_schema_is_small_and_an_op_is_found_by_its_name(swagger):
    swagger.locator(".models-control").click()
    expect(schema(swagger, "Op")).to_contain_text("tma.load")
    expect(schema(swagger, "tma.load").locator(title("indices"))).to_be_visible()
    assert swagger.locator("*").count() < 10_000


def test_the_race_example_shows_its_finding_first(swagger):
    shown = execute(swagger, "run_kernel", chosen="race")
    expect(shown.locator(".outputs li").first).to_contain_text("race: The read of `staged`[63]")
    answer = json.loads(shown.locator(".highlight-code code").first.text_content())
    assert list(answer).index("findings") < list(answer).index("buffers")
    assert answer["buffers"][0]["values"] == list(reversed(range(64)))


def test_messages_name_the_remedy(swagger):
    kernel = scale()
    kernel["body"][3]["op"] = "math.add"
    expect(execute(swagger, "verify_kernel", body={"kernel": kernel})).to_contain_text("Did you mean `math.f_add`?")
    misplaced = {"kernel": scale() | {"target": "sm_80"}}
    expect(execute(swagger, "compile_kernel", body=misplaced)).to_contain_text("belongs at the top of the request")


def test_a_typo_in_a_batch_has_a_line_and_a_column(swagger):
    block = opened(swagger, "create_batch")
    block.locator("textarea").fill('{"items": [\n  {"kernel": {} "target": "sm_80"}]}')
    block.locator("button.execute").click()
    expect(block).to_contain_text("line 2, column 17")


def test_launch_and_kernel_fields_are_described_in_cudas_words_too(swagger, server):
    swagger.locator(".models-control").click()
    for name, field, word in [("Launch", "cube_count", "gridDim"), ("KernelCubekiln1", "cube_dim", "blockDim")]:
        model = schema(swagger, name)
        model.locator(title(field)).click()
        expect(model).to_contain_text(word)
    schemas = server.http.get("/openapi.json").json()["components"]["schemas"]
    written = ("Kernel", "Op", "Ir", "Launch", "TensorMap", "Im2col", "CompileOptions", "BatchEntry")
    for name in (name for name in schemas if name.startswith(written) or name.endswith(("Request", "Buffer"))):
        assert [
            field for field, about in schemas[name].get("properties", {}).items() if "description" not in about
        ] == [], name


def test_a_key_works_with_a_trailing_space_and_a_cut_one_is_called_malformed(swagger, server):
    key = server.ok("compile", kernel=scale())["key"]
    expect(execute(swagger, "get_artifact", key=f"{key} ", output="ptx")).to_contain_text(".entry")
    expect(execute(swagger, "get_artifact", key=key[:-1])).to_contain_text("is malformed")


def test_an_archive_has_folders_by_name_beside_those_by_key(swagger, server):
    shown = execute(swagger, "create_batch", body={"items": [{"kernel": example("scale"), "targets": ["sm_80"]}]})
    receipt = json.loads(shown.locator(".highlight-code code").first.text_content())
    key = server.finished(receipt["id"])["items"][0]["key"]
    with swagger.expect_download() as started:
        execute(swagger, "get_archive", id=receipt["id"]).get_by_role("link", name="Download file").click()
    archive = zipfile.ZipFile(io.BytesIO(Path(started.value.path()).read_bytes()))
    assert archive.read("by-name/scale_kernel/sm_80/kernel.ptx") == archive.read(f"{key}/kernel.ptx")
