// A Swagger UI plugin. Above an answer's JSON it shows what that hides: a compile's texts, and a run's findings.

import { OWN_PAGE } from "../explorer/common/own-page.js";

const TEXTS = ["listing", "cuda", "ptx", "sass"];

export function outputsPlugin({ React, getSystem }) {
  const el = React.createElement;

  /** A link cannot carry the token, so with one the output is fetched. */
  function follow(event, name) {
    const token = getSystem().authSelectors.authorized().getIn(["token", "value"]);
    if (!token) return;
    event.preventDefault();
    openOutput(event.currentTarget.href, name, token);
  }

  function Outputs({ answer }) {
    const links = Object.entries(answer.links).map(([name, path]) =>
      el("a", { key: name, href: `.${path}`, target: "_blank", onClick: (event) => follow(event, name) }, name),
    );
    const texts = TEXTS.filter((name) => name in answer).map((name) =>
      el("div", { key: name }, el("h5", null, name), el("pre", { "data-output": name }, answer[name])),
    );
    return el("div", { className: "outputs" }, el("h5", null, "Outputs"), el("nav", null, links), texts);
  }

  function Findings({ answer }) {
    const warnings = answer.warnings.map((warning) => ({ ...warning, kind: `warning, ${warning.kind}` }));
    const found = [...answer.findings, ...warnings];
    const items = found.map(({ kind, message }, key) => el("li", { key }, `${kind}: ${message}`));
    return items.length > 0 && el("div", { className: "outputs" }, el("h5", null, "Findings"), el("ul", null, items));
  }

  const summaries = { compile: Outputs, run: Findings };
  const withSummary = (Body) => (props) => {
    const Summary = props.contentType === "application/json" && summaries[props.url.split("/v1/").pop()];
    return el("div", null, Summary && el(Summary, { answer: JSON.parse(props.content) }), el(Body, props));
  };
  return { wrapComponents: { responseBody: withSummary } };
}

async function openOutput(address, name, token) {
  const tab = name === "cubin" ? null : open(); // A browser allows a new tab only straight after a click.
  const response = await fetch(address, { headers: { ...OWN_PAGE, Authorization: `Bearer ${token}` } }).catch(
    () => null,
  );
  const contents = response ? await response.blob() : "The service cannot be reached.";
  const href = URL.createObjectURL(new Blob([contents], { type: "text/plain; charset=utf-8" }));
  if (tab) tab.location = href;
  else
    Object.assign(document.createElement("a"), { href, download: response?.ok ? "kernel.cubin" : "error.txt" }).click();
}
