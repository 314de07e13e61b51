// What screens are made of: names, headings, panels, tables and pagers.

import { Away } from "./api.js";
import { byId, h, show } from "./dom.js";
import { moment, relative } from "./format.js";
import { poll } from "./polling.js";

// Characters that cannot be seen, or that reorder their neighbours, would let one name pass for another.
const UNSEEN = /([\p{C}\p{Default_Ignorable_Code_Point}]|[^\S ]|^ | $|(?<= ) )/u;
const TOAST_MS = 6000;

// Keeps "5 s ago" true in lists that are not refreshed.
setInterval(() => {
  for (const time of document.querySelectorAll("time.relative"))
    show(time, relative(Date.parse(time.dateTime)));
}, 5000);

/** A name that a user chose. */
export function name(text) {
  const code = (character) =>
    h("span.unseen", `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`);
  return h(
    "bdi.name",
    text.split(UNSEEN).map((piece, index) => (index % 2 ? code(piece) : piece)),
  );
}

export function address(screen, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${screen}${given.size ? "?" : ""}${given}`;
}

/** Notes the screen's state in the address, for the Back button, without showing the screen anew. */
export const replaceAddress = (hash) => history.replaceState(null, "", hash);

export const link = (screen, query, ...content) => h("a", { href: address(screen, query) }, content);
export const channelLink = (channel) => link("channels", { name: channel }, name(channel));
export const senderLink = (sender) => link("senders", { name: sender }, name(sender));
export const button = (label, onclick, look = "") =>
  h("button", { type: "button", class: look || null, onclick }, label);
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);
export const code = (text) => h("code", text);
export const when = (ms) =>
  h("time.relative", { datetime: new Date(ms).toISOString(), title: moment(ms) }, relative(ms));
export const empty = (title, ...advice) => h("div.empty", h("p.title", title), h("p", advice));
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([term, ...value]) => h("div", h("dt", term), h("dd", value))),
  );

export function heading(title, about, ...actions) {
  return h(
    "div.heading",
    h("div", h("h1", { tabindex: -1 }, title), about && h("div.about", about)),
    h("div.actions", actions),
  );
}

/** `columns` are titles, and one that ends with `#` holds numbers. A row is its key and then its cells. */
export function table(columns, rows) {
  const titles = columns.map((column) => column.replace("#", ""));
  const look = (index) =>
    columns[index].endsWith("#") ? "number" : columns[index] === "Actions" ? "tools" : null;
  const cell = (content, index) =>
    h("td", { class: look(index), "data-title": titles[index] }, h("div", content));
  return h(
    columns.length > 3 ? "table.wide" : "table",
    h(
      "thead",
      h(
        "tr",
        titles.map((title, index) => h("th", { scope: "col", class: look(index) }, title)),
      ),
    ),
    h(
      "tbody",
      rows.map(([key, ...cells]) => h("tr", { key }, cells.map(cell))),
    ),
  );
}

/** Links to the first and the next page of a list that goes by a cursor. */
export function pager(screen, query, cursor) {
  const first = query.cursor && link(screen, { ...query, cursor: null }, "First page");
  return (
    (first || cursor) && h("div.pager", first, cursor && link(screen, { ...query, cursor }, "Next page"))
  );
}

/** A titled box. When a refresh fails, it says why above what it last showed. */
export class Panel {
  fault = h("p.notice.bad", { role: "alert" });
  body = h("div.body", h("p.loading", "Loading…"));

  constructor(title, ...tools) {
    const head = h("div.head", h("h2", { tabindex: -1 }, title), h("div.actions", tools));
    this.element = h("section.panel", { "aria-label": title }, head, this.fault, this.body);
  }

  /** Shows what `render` gives, if that is anything. Gives whether it succeeded. */
  async load(signal, render) {
    try {
      const content = await render();
      if (content && !signal.aborted) show(this.body, content);
      show(this.fault);
      return true;
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
      return false;
    }
  }

  /** Loads now and every `ms`. Gives a function that loads at once. */
  follow(signal, ms, render) {
    return poll(signal, ms, () => this.load(signal, render));
  }

  /** Tries until the writer answers, for what costs too much to repeat. */
  loadOnce(signal, render) {
    const done = new AbortController();
    poll(
      AbortSignal.any([signal, done.signal]),
      3000,
      async () => (await this.load(signal, render)) && done.abort(),
    );
  }

  #fail(error) {
    const loading = this.body.querySelector(".loading");
    loading?.remove();
    // The page's banner speaks for a writer that is away, unless the panel would be blank.
    show(this.fault, (!(error instanceof Away) || !this.body.firstChild) && error.message);
  }
}

export function toast(...content) {
  const element = h("p.toast", content);
  byId("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS);
}
