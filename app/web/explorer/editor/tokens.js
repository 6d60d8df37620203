const STRING = /"(?:[^"\\\n]|\\.?)*("?)/g;

/**
 * What a completion at the cursor replaces: a whole string with its quotes, a bare word, or a word inside a type such
 * as `vec<f32, 4>`. `typed` is its part before the cursor.
 */
export function tokenAt(state) {
  const { head } = state.selection.main;
  const line = state.doc.lineAt(head);
  const column = head - line.from;
  const word = /[\w.-]*$/.exec(line.text.slice(Math.max(0, column - 100), column))[0];
  const wordEnd = head + /^[\w.-]*/.exec(line.text.slice(column))[0].length;
  const bare = { from: head - word.length, to: wordEnd, typed: word };

  const strings = Array.from(line.text.matchAll(STRING));
  const around = strings.find(({ index, 0: text, 1: end }) => index < column && (!end || column < index + text.length));
  if (!around) return bare;
  const typed = line.text.slice(around.index + 1, column);
  const from = line.from + around.index;
  // If a quote is missing on this line, the next one may belong to another string.
  const isPaired = Boolean(strings.at(-1)[1]);
  const to = isPaired ? from + around[0].length : wordEnd;
  const string = { from, to, typed, isQuoted: true };
  return typed.includes("<") ? { ...string, inner: bare } : string;
}

/** Whether as many brackets close as open. */
export function isBalanced({ doc }) {
  const code = doc.toString().replace(STRING, "");
  return code.split(/[[{]/).length === code.split(/[\]}]/).length;
}
