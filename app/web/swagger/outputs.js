// A Swagger UI plugin. Above an answer's JSON it shows what that hides: a compile's texts, and a run's findings.

const TEXTS = ["listing", "cuda", "ptx", "sass"];

export function outputsPlugin({ React }) {
  const el = React.createElement;

  function Outputs({ answer }) {
    const links = Object.entries(answer.links).map(([name, path]) =>
      el("a", { key: name, href: `.${path}`, target: "_blank" }, name),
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
