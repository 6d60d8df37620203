"""A request that fails through no fault of the user's is no dead end."""

import json

from playwright.sync_api import expect

from tests.support.daemons import eventually
from tests.support.kernels import endless, example, launch
from tests.web.pages import OFFLINE

BUSY = {"diagnostics": [{"code": "busy", "severity": "error", "message": "The service is busy.", "pointer": ""}]}


def refuse(route, status, problem):
    route.fulfill(status=status, content_type="application/problem+json", body=json.dumps(problem))


def test_a_compile_that_the_network_drops_is_tried_again_by_itself(explorer):
    explorer.expect_refusals(OFFLINE)
    explorer.page.route("**/v1/compile", lambda route: route.abort())
    explorer.target.select_option("sm_80")
    expect(explorer.problems).to_contain_text("The service cannot be reached")
    explorer.page.unroute_all()
    explorer.built("for sm_80")
    expect(explorer.problems).to_have_count(0)


def test_the_other_panes_work_while_the_sass_fails(explorer):
    explorer.expect_refusals(429)
    page = explorer.page
    page.route(
        "**/v1/compile",
        lambda route: (
            refuse(route, 429, BUSY) if "sass" in route.request.post_data_json["outputs"] else route.continue_()
        ),
    )
    explorer.target.select_option("sm_80")
    expect(explorer.status).to_have_text("Compiled, but with no SASS")
    expect(page.locator("#panes .outdated h2")).to_have_text("SASS")
    expect(explorer.problems.get_by_role("button")).to_have_text("Try again")
    assert b".target sm_80" in explorer.download("PTX")[1]
    page.unroute_all()
    explorer.built("for sm_80")
    expect(page.locator("#panes .outdated")).to_have_count(0)


def test_a_run_and_a_download_offer_to_try_again(explorer):
    explorer.expect_refusals(OFFLINE)
    explorer.page.route("**/v1/run", lambda route: route.abort(), times=1)
    explorer.refused().get_by_role("button", name="Try again").click()
    expect(explorer.values("sums")).to_have_text(["55"])

    explorer.page.route("**/v1/artifacts/**", lambda route: route.abort(), times=1)
    explorer.page.locator("#downloads summary").click()
    explorer.page.locator("#downloads").get_by_role("button", name="Cubin").click()
    with explorer.page.expect_download():
        explorer.notice.get_by_role("button", name="Try again").click()
    expect(explorer.notice).to_be_empty()


def test_a_download_whose_key_the_cache_has_dropped_compiles_again(explorer, server):
    explorer.expect_refusals(404)
    key = server.ok("compile", kernel=example("reduce_shared"))["key"]
    unknown = key[:-1] + ("1" if key.endswith("0") else "0")
    gone = server.http.get(f"/v1/artifacts/{unknown}/cubin").json()
    explorer.page.route("**/v1/artifacts/**", lambda route: refuse(route, 404, gone), times=1)
    with explorer.page.expect_request("**/v1/compile"):
        assert explorer.download("Cubin")[1].startswith(b"\x7fELF")


def test_a_long_run_is_cancelled_in_the_service_too(blank, server):
    def abandoned():
        return server.metric("cubekiln_requests_total", route="/v1/run", status="499")

    before = abandoned()
    blank.load(endless(), launch())
    with blank.page.expect_request("**/v1/run"):
        blank.button("Run").click()
    blank.button("Cancel").click()
    expect(blank.results).to_contain_text("The run was cancelled.")
    eventually(lambda: abandoned() > before, "the service to give up the run")
