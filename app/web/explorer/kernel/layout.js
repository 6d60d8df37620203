import { readSyntax } from "./syntax.js";

const LONG_LINE = 400;

/** Gives each op a line of its own in JSON that a program wrote. Only white space changes, so every digit stays. */
export function laidOut(text) {
  const { tree, fault } = readSyntax(text);
  if (fault || text.split("\n").every((line) => line.length < LONG_LINE)) return text;
  const pieces = [];
  let copied = 0;
  const visit = (node, depth) => {
    const isList = node.type === "array" && node.children[0]?.type === "object";
    for (const member of node.children ?? []) {
      if (isList) {
        pieces.push(text.slice(copied, member.offset).trimEnd(), "\n", "  ".repeat(depth + 1));
        copied = member.offset;
      }
      visit(member, isList ? depth + 1 : depth);
    }
  };
  visit(tree, 0);
  return pieces.join("") + text.slice(copied);
}
