// Posting: the form, and this visitor's comments while they are pending or refused.

import { draw, remove } from "./comments.js";

const form = document.getElementById("composer");
const draft = document.getElementById("draft");

export class Outbox {
  #posts = new Map(); // by idempotency key
  #client;

  constructor(channel, author) {
    this.channel = channel;
    this.author = author;
    form.hidden = false;
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (draft.value.trim()) this.#add(draft.value.trim());
      form.reset();
      draft.focus();
    });
    draft.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    });
  }

  /** Post through this client from now on. Pending posts go again, which their keys make safe. */
  use(client) {
    this.#client = client;
    for (const post of this.#posts.values()) if (post.item.dataset.state === "pending") this.#send(post);
  }

  /** A post is done with when it is acknowledged or when it arrives, whichever is first. */
  settle(key) {
    const post = this.#posts.get(key);
    if (this.#posts.delete(key)) remove(post.item);
  }

  #add(text) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const item = draw(this.author, text);
    const post = { key, text, item };
    item.querySelector(".delete").remove();
    item.querySelector(".body").append(document.getElementById("progress").content.cloneNode(true));
    item.querySelector(".discard").onclick = () => this.settle(key);
    item.querySelector(".retry").onclick = () => {
      item.focus();
      this.#send(post);
    };
    item.querySelector(".edit").onclick = () => {
      draft.value = [draft.value, text].filter(Boolean).join("\n");
      draft.focus();
      this.settle(key);
    };
    this.#posts.set(key, post);
    document.getElementById("outbox").prepend(item);
    this.#send(post);
  }

  async #send({ key, text, item }) {
    const client = this.#client;
    const mark = (state, reason) => {
      item.dataset.state = state;
      item.querySelector(".reason").textContent = reason;
    };
    mark("pending", "Sending…");
    try {
      await client.publish(this.channel, { text, ref: key }, { event: "comment", key });
      this.settle(key);
    } catch (error) {
      if (client !== this.#client) return;
      if (error.code === "rejected") mark("refused", error.detail);
      else if (error.code === "rate_limited") mark("failed", "You are posting too fast. Wait a moment.");
      else mark("failed", `Not sent: ${error.detail ?? error.message}`);
    }
  }
}
