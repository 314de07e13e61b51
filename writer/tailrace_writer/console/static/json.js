// JSON as source text. JSON.parse would round large integers, reorder keys and drop repeated ones.

const WORD = /[^\s,:[\]{}"]+/y;
const MOST_INDENTS = 8; // deeper values stay on one line
const ESCAPE = /\\(?:ud[89ab]..\\ud[c-f]..|u[\da-f]{4}|.)/gi; // a surrogate pair counts as one
const LEGIBLE = /^[\p{L}\p{M}\p{N}\p{P}\p{S}\u200c\u200d]$/u;

const opens = (token) => token === "{" || token === "[";
const closes = (token) => token === "}" || token === "]";

/** Yields the start and end of each token of valid JSON. */
function* spans(text) {
  for (let start = 0, end; start < text.length; start = end) {
    end = start + 1;
    if (text[start] === '"') {
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      end += 1;
    } else if (/\s/.test(text[start])) {
      continue;
    } else {
      WORD.lastIndex = start;
      if (WORD.test(text)) end = WORD.lastIndex;
    }
    yield [start, end];
  }
}

/** Parses an answer of the writer. Each `data` and `info` is left as a string of JSON source. */
export function parseAnswer(text) {
  let result = "",
    copied = 0,
    depth = 0,
    from = 0,
    previous = "",
    isNext = false;
  for (const [start, end] of spans(text)) {
    const token = text.slice(start, end);
    if (isNext || depth) {
      if (isNext) from = start;
      isNext = false;
      depth += opens(token) - closes(token);
      if (depth) continue;
      result += text.slice(copied, from) + JSON.stringify(text.slice(from, end));
      copied = end;
    } else {
      isNext = token === ":" && (previous === '"data"' || previous === '"info"');
    }
    previous = token;
  }
  return JSON.parse(result + text.slice(copied));
}

/** Python and PHP escape every letter beyond ASCII, which nobody can read. The JSON means the same. */
const legible = (token) =>
  token.replace(ESCAPE, (escape) => {
    const character = JSON.parse(`"${escape}"`);
    return character > "\x7f" && LEGIBLE.test(character) ? character : escape;
  });

/** Yields the tokens of `source`, and the white space that lays them out. */
export function* laidOut(source, oneLine = false) {
  let depth = 0,
    previous = "";
  const gap = (level, otherwise) => (oneLine || depth > MOST_INDENTS ? otherwise : "\n" + "  ".repeat(level));
  for (const [start, end] of spans(source)) {
    const token = source.slice(start, end);
    if (closes(token)) yield opens(previous) ? "" : gap(depth - 1, "");
    else if (opens(previous)) yield gap(depth, "");
    else if (previous === ",") yield gap(depth, " ");
    else if (previous === ":") yield " ";
    depth += opens(token) - closes(token);
    yield legible((previous = token));
  }
}

export const pretty = (source) => Array.from(laidOut(source)).join("");

/** What the user typed, without its layout. Throws if that is not JSON. */
export function compact(typed) {
  const source = typed.trim();
  try {
    JSON.parse(source);
  } catch (error) {
    throw new Error(`This is not valid JSON: ${error.message}`);
  }
  return Array.from(spans(source), ([start, end]) => source.slice(start, end)).join("");
}
