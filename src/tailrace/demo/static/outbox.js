// Posting: the form, and this visitor's comments while they are pending or refused. Both outlive a reload.

import { objection } from "./actions.js";
import { LONGEST_TEXT, draw, remove } from "./comments.js";

const [form, draft, excess] = ["composer", "draft", "excess"].map((id) => document.getElementById(id));

/** In characters as the filter counts them, not in UTF-16 units. */
const overBy = (text) => [...text].length - LONGEST_TEXT;

export class Outbox {
  #posts = new Map(); // by idempotency key
  #client;
  #turns = Promise.resolve(); // hands posts to the client in order
  #storageKey;

  /** `cursor()` gives the position that the thread has reached. */
  constructor(channel, guest, author, cursor) {
    Object.assign(this, { channel, guest, author, cursor });
    this.#storageKey = `outbox ${channel} ${guest}`;
    this.#restore();
    form.hidden = false;
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      draft.focus();
      const text = draft.value.trim();
      if (overBy(text) > 0) return;
      if (text) this.#add(text);
      this.#setDraft("");
    });
    draft.addEventListener("input", () => this.#draftChanged());
    draft.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    });
  }

  /** Post through this client from now on, starting with the posts that are pending. */
  use(client) {
    this.#client = client;
    for (const post of this.#posts.values()) if (post.state === "pending") this.#send(post);
    client.onState(({ state }) => state === "connected" && this.#settleStored(client));
  }

  /** A post that failed may have been stored all the same. */
  async #settleStored(client) {
    for (const post of [...this.#posts.values()].filter(({ state }) => state === "failed")) {
      if (await this.#isStored(post, client).catch(() => false)) this.settle(post.key);
    }
  }

  /** A post is done with when it is acknowledged or when it arrives, whichever is first. */
  settle(key) {
    const post = this.#posts.get(key);
    if (!this.#posts.delete(key)) return;
    remove(post.item);
    this.#save();
  }

  #setDraft(text) {
    draft.value = text;
    this.#draftChanged();
  }

  #draftChanged() {
    const over = overBy(draft.value.trim());
    draft.ariaInvalid = String(over > 0);
    excess.textContent =
      over > 0 ? `${over.toLocaleString("en")} over the limit of ${LONGEST_TEXT.toLocaleString("en")} characters.` : "";
    this.#save();
  }

  #add(text) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.#send(this.#list({ key, text, state: "pending", reason: "Sending…" }));
  }

  #list(post) {
    const { key, text } = post;
    const item = (post.item = draw(this.author, text));
    item.querySelector(".actions").remove();
    item.querySelector(".body").append(document.getElementById("progress").content.cloneNode(true));
    item.querySelector(".discard").onclick = (event) => event.detail < 2 && this.settle(key);
    item.querySelector(".retry").onclick = () => {
      item.focus();
      this.#send(post);
    };
    item.querySelector(".edit").onclick = () => {
      this.#setDraft([draft.value, text].filter(Boolean).join("\n"));
      draft.focus();
      this.settle(key);
    };
    this.#posts.set(key, post);
    this.#mark(post, post.state, post.reason);
    document.getElementById("outbox").prepend(item);
    return post;
  }

  #mark(post, state, reason) {
    post.state = post.item.dataset.state = state;
    post.reason = post.item.querySelector(".reason").textContent = reason;
    this.#save();
  }

  async #send(post) {
    const { key, text, sentAfter: triedBefore } = post;
    const client = this.#client;
    this.#mark(post, "pending", "Sending…");
    if (!client) return;
    const check = this.#turns.then(() => this.#isStored(post, client));
    this.#turns = check.catch(() => {});
    try {
      if (!(await check) && this.#posts.has(key)) {
        post.sentAfter ??= this.cursor() || "0";
        this.#save();
        await client.publish(this.channel, { text, ref: key }, { event: "comment", key });
      }
      this.settle(key);
    } catch (error) {
      if (client !== this.#client) return;
      const mishap = `Not ${error.mayBeStored || triedBefore ? "confirmed" : "sent"}: ${error.message}`;
      this.#mark(post, error.code === "rejected" ? "refused" : "failed", objection(error) ?? mishap);
    }
  }

  /** Whether an earlier try got through. The key alone is not enough: Tailrace forgets it after `dedupe_for`. */
  async #isStored({ key, sentAfter }, client) {
    for (let after = sentAfter; after; ) {
      const page = await client.history(this.channel, { after, limit: 1000 });
      if (page.messages.some(({ sender, data }) => sender === this.guest && data?.ref === key)) return true;
      after = page.more && page.cursor;
    }
    return false;
  }

  // sessionStorage is this tab's own, so two tabs do not both take up one post.

  #save() {
    const posts = [...this.#posts.values()].map(({ item, ...post }) => post);
    try {
      sessionStorage.setItem(this.#storageKey, JSON.stringify({ draft: draft.value, posts }));
    } catch (error) {
      console.warn(error); // storage is full or switched off, and posting still works
    }
  }

  #restore() {
    try {
      const saved = JSON.parse(sessionStorage.getItem(this.#storageKey));
      saved?.posts.forEach((post) => this.#list(post));
      this.#setDraft(saved?.draft ?? "");
    } catch (error) {
      console.warn(error);
    }
  }
}
