// Reading PTX and SASS as lists of instructions.

const OPCODES = {
  ptx: /^\s*(?:@!?%\w+\s+)?([a-z][\w.:]*)(?=[\s;])/,
  sass: /^\s*\/\*[\da-f]+\*\/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)/,
};

/** The disassembler's margins would fill half of a pane. The lines stay the same ones. */
export function compact(sass) {
  return sass.replace(/^ +(\/\*[\da-f]+\*\/) {1,13}/gm, "$1").replace(/^ {8}/gm, "\t");
}

/** How often each opcode occurs, without the padding at a function's end. */
export function opcodeCounts(name, text) {
  const opcodes = text.split("\n").map((line) => OPCODES[name].exec(line)?.[1]);
  return tally(opcodes.filter((opcode) => opcode && opcode !== "NOP"));
}

export function instructionCount(sass) {
  return opcodeCounts("sass", sass)
    .values()
    .reduce((total, number) => total + number, 0);
}

/** The numbers of the lines of `text` that `other` lacks. Addresses, labels and the numbers of registers do not count. */
export function linesOnlyIn(text, other) {
  const left = tally(essentials(other));
  return essentials(text).flatMap((line, position) => {
    const spare = left.get(line) ?? 0;
    left.set(line, spare - 1);
    return spare > 0 || !line ? [] : [position + 1];
  });
}

function essentials(text) {
  const bare = text.replace(/\/\*[\da-f]+\*\/|\.reuse\b/g, "").replace(/(%[a-z]+|\bU?[RP]|_L|\.L_x_|\bt_)\d+/g, "$1");
  return bare.split("\n").map((line) => line.trim());
}

function tally(items) {
  const counts = new Map();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}
