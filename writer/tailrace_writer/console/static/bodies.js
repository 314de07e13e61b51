// Shows a message's body or a sender's `info`, whatever it holds, as text of a bounded size.

import { h, show } from "./dom.js";
import { bytes, count } from "./format.js";
import { laidOut } from "./json.js";
import { button } from "./parts.js";

const BRIEF = { characters: 600, lines: 10 };
const LONG = { characters: 50_000, lines: 2000 }; // the rest is for a download
const ONE_LINE = 100; // characters of JSON
const HEX_ROW = 8;
// Control characters, and those that override the direction of text.
const UNSEEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const visible = (text) =>
  text.replace(UNSEEN, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** The writer gives bytes as base64, and text as a JSON string. Only a stored type tells that from JSON. */
export function kindOf({ data, encoding, content_type: type = "" }) {
  if (encoding === "base64") return "bytes";
  return data.startsWith('"') && !/^[^;]*[/+]json\s*(;|$)/i.test(type) ? "text" : "json";
}

export function decodeBase64(text) {
  const binary = atob(text),
    result = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) result[index] = binary.charCodeAt(index);
  return result;
}

const CONTENT = { json: (data) => data, text: JSON.parse, bytes: (data) => decodeBase64(JSON.parse(data)) };
const PIECES = {
  json: (source) => laidOut(source, source.length <= ONE_LINE),
  text: (text) => [text],
  bytes: hexRows,
};

function* hexRows(content) {
  for (let start = 0; start < content.length; start += HEX_ROW) {
    const row = [...content.subarray(start, start + HEX_ROW)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·")).join("");
    yield `${start ? "\n" : ""}${hex.padEnd(HEX_ROW * 3)} ${letters}`;
  }
}

/** The first of `pieces` that fit `room`, and whether any was left out. */
function clip(pieces, { characters, lines }) {
  const kept = [];
  for (const piece of pieces) {
    const rows = piece.slice(0, characters).split("\n", lines),
      part = rows.join("\n");
    kept.push(part);
    if (part.length < piece.length) return [kept, true];
    characters -= part.length;
    lines -= rows.length - 1;
  }
  return [kept, false];
}

/** Each string is isolated, so that right-to-left text does not reorder the JSON around it. */
function token(text, index, all) {
  if (text.startsWith('"')) return h(all[index + 1] === ":" ? "bdi.key" : "bdi.string", visible(text));
  return /^[-\w]/.test(text) ? h("span.literal", text) : text;
}

export function bodyOf(message) {
  const kind = kindOf(message),
    content = CONTENT[kind](message.data);
  const element = h("div.message-body", { stateful: true });

  function render(room) {
    const [pieces, cut] = clip(PIECES[kind](content), room);
    const shown = kind === "json" ? pieces.map(token) : visible(pieces.join(""));
    const more = cut || room === LONG;
    const toggle = () => render(room === LONG ? BRIEF : LONG);
    const size =
      kind === "bytes" ? `Binary, ${bytes(content.length)}` : `${count(content.length)} characters`;
    show(
      element,
      content.length
        ? h(`pre.${kind}`, { tabindex: room === LONG && 0 }, shown, cut && "…")
        : h("p.hint", "Empty"),
      (more || kind === "bytes") &&
        h(
          "div.actions",
          h("span.hint", size),
          more && button(room === LONG ? "Show less" : "Show more", toggle, "small"),
          button("Download", download, "small"),
        ),
    );
  }

  function download() {
    // Never the publisher's type, which could make a page of the message in this origin.
    const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    h("a", { href, download: `${message.id}.${{ json: "json", text: "txt", bytes: "bin" }[kind]}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  render(BRIEF);
  return element;
}

/** `source` is JSON, or undefined if the sender has no `info`. */
export function infoOf(source) {
  if (source === undefined) return null;
  const [pieces, cut] = clip(laidOut(source, true), { characters: 120, lines: 1 });
  return h("span.info", { title: cut && visible(source.slice(0, 2000)) }, pieces.map(token), cut && "…");
}
