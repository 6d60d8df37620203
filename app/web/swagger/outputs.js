// A Swagger UI plugin. Above a compile's JSON it shows the links to the outputs, and each text unescaped.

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

  const withOutputs = (Body) => (props) => {
    const isCompile = props.url.endsWith("/v1/compile") && props.contentType === "application/json";
    return el("div", null, isCompile && el(Outputs, { answer: JSON.parse(props.content) }), el(Body, props));
  };
  return { wrapComponents: { responseBody: withOutputs } };
}
