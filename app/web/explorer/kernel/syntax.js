// Where things stand in a JSON text, and what is wrong with one that is not JSON.

import { findNodeAtLocation, parseTree, printParseErrorCode } from "../../vendor/editor.js";

const REMEDIES = {
  CommaExpected: "Put a comma before this.",
  ColonExpected: "Put a colon before this.",
  CloseBraceExpected: "A `}` is missing.",
  CloseBracketExpected: "A `]` is missing.",
  EndOfFileExpected: "The kernel has ended before this. Look for a `}` too many.",
  InvalidCommentToken: "JSON has no comments. Use the op `cube.comment`.",
  InvalidSymbol: "This is not JSON. Put names and texts in double quotes.",
  PropertyNameExpected: "A field's name belongs here, or there is a comma too many.",
  UnexpectedEndOfString: "This text lacks its closing quote.",
  ValueExpected: "A value belongs here, or there is a comma too many.",
};

/** The tree is as much as could be read. `fault` is the first mistake, since the others mostly follow from it. */
export function readSyntax(text) {
  const faults = [];
  try {
    const tree = parseTree(text, faults, { disallowComments: true });
    return { tree, fault: faults.length ? explained(faults[0]) : null };
  } catch (overflow) {
    return {
      tree: undefined,
      fault: { from: 0, to: 0, message: `This JSON is nested too deeply: ${overflow.message}.` },
    };
  }
}

export function child(node, step) {
  return node && findNodeAtLocation(node, [node.type === "array" ? Number(step) : step]);
}

/** The node that the steps lead to, or the last one on the way that exists. */
export function nearest(tree, steps) {
  let node = tree;
  for (const step of steps) {
    const next = child(node, step);
    if (!next) break;
    node = next;
  }
  return node;
}

export function textOf(node, text) {
  return text.slice(node.offset, node.offset + node.length);
}

function explained({ error, offset, length }) {
  const message = REMEDIES[printParseErrorCode(error)] ?? "This is not valid JSON.";
  return { from: offset, to: offset + length, message };
}
