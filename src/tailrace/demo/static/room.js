// How many are reading, and who is typing. Neither is stored, and neither is announced to a screen reader.

import { authorOf } from "./comments.js";

const SIGNAL_EVERY_MS = 2000;
const TYPING_FOR_MS = 5000; // outlasts one lost signal. Nobody says that they stopped, since that could be lost too.

const [readers, typing, draft] = ["readers", "typing", "draft"].map((id) => document.getElementById(id));

function named(name) {
  return Object.assign(document.createElement("bdi"), { textContent: name });
}

function words(text) {
  return Object.assign(document.createElement("span"), { textContent: text });
}

export class Room {
  #client;
  #typists = new Map(); // by sender
  #quietUntil = 0;

  constructor(channel, guest) {
    Object.assign(this, { channel, guest });
    draft.addEventListener("input", () => this.#typed());
  }

  use(client) {
    this.#client = client;
    client.onState(({ state }) => {
      if (state !== "connected") readers.textContent = "";
    });
  }

  count({ count }) {
    readers.textContent = count ? `${count.toLocaleString("en")} reading` : "";
  }

  hear(signal) {
    if (signal.event !== "typing") return;
    clearTimeout(this.#typists.get(signal.sender)?.timer);
    const timer = setTimeout(() => this.stopped(signal.sender), TYPING_FOR_MS);
    this.#typists.set(signal.sender, { name: authorOf(signal), timer });
    this.#show();
  }

  stopped(sender) {
    clearTimeout(this.#typists.get(sender)?.timer);
    if (this.#typists.delete(sender)) this.#show();
  }

  #typed() {
    if (!this.#client || !draft.value.trim() || performance.now() < this.#quietUntil) return;
    this.#quietUntil = performance.now() + SIGNAL_EVERY_MS;
    this.#client.signal(this.channel, "typing").catch(({ code }) => {
      // A ban or a lock may be lifted, but a rule without this signal will refuse every one.
      if (code === "forbidden") this.#quietUntil = Infinity;
    });
  }

  #show() {
    // The last words stay while the line fades out.
    typing.classList.toggle("shown", this.#typists.size > 0);
    if (this.#typists.size) typing.replaceChildren(...this.#sentence());
  }

  #sentence() {
    const names = [...this.#typists].filter(([sender]) => sender !== this.guest).map(([, { name }]) => named(name));
    if (names.length === 0) return [words("You are typing in another tab…")];
    if (names.length === 1) return [names[0], words(" is typing…")];
    return [words(`${names.length} people are typing…`)];
  }
}
