// Fields, and the drafts that keep what was typed when a dialog closes or the screen changes.

import { h } from "./dom.js";

const drafts = new Map(); // in memory only, as they may hold messages
let fields = 0;

addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("p.hint", { id: `${control.id}-hint` }, hint),
  );
}

const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false", dir: "auto" };

export const input = (name, attributes) => h("input", { name, ...VERBATIM, ...attributes });
export const textarea = (name, text, attributes) =>
  h("textarea", { name, rows: 9, ...VERBATIM, ...attributes }, text);

/** `options` are pairs of a value and its label. */
export function select(name, options, chosen) {
  return h(
    "select",
    { name },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

/** A one-line form. `onSubmit` gets its values, and the button that was pressed. */
export function toolbar(onSubmit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(valuesOf(event.target), event.submitter);
  };
  return h("form.toolbar", { onsubmit }, content);
}

/** What was typed into the form called `id`, and the idempotency key that it was last sent with. */
export class Draft {
  #id;
  #form;
  #blank;
  #sent;

  constructor(id, form) {
    [this.#id, this.#form, this.#blank] = [id, form, JSON.stringify(valuesOf(form))];
    const saved = drafts.get(id);
    for (const [name, value] of Object.entries(saved?.values ?? {})) form.elements[name].value = value;
    this.#sent = saved?.sent;
    this.restored = Boolean(saved);
    form.addEventListener("input", () => this.#save());
  }

  /** The same for a retry of the same values, so that a lost answer stores nothing twice. */
  key() {
    const values = JSON.stringify(valuesOf(this.#form));
    // randomUUID needs HTTPS, which a writer on a private network may lack.
    if (this.#sent?.values !== values)
      this.#sent = { values, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    this.#save();
    return this.#sent.key;
  }

  /** Forgets the draft, unless more has been typed since it was sent. */
  finish() {
    if (JSON.stringify(drafts.get(this.#id)?.values) === this.#sent.values) drafts.delete(this.#id);
  }

  discard() {
    this.#form.reset();
    this.#save();
  }

  #save() {
    const values = valuesOf(this.#form);
    if (JSON.stringify(values) === this.#blank) drafts.delete(this.#id);
    else drafts.set(this.#id, { values, sent: this.#sent });
  }
}
