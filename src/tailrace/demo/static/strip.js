// The demo's instruments: state, transport, edge, latency and the offline switch. A real site needs none.

import { storedAt } from "./comments.js";

const [state, transport, edge, latency, offline] = ["state", "transport", "edge", "latency", "offline"].map(
  (id) => document.getElementById(id),
);
const option = (value) => [...transport.options].find((each) => each.value === value);

export class Strip {
  #client;
  #liveSince = Infinity;

  /** `onTransport` is called when the visitor picks another. */
  constructor(onTransport) {
    const url = new URL(location);
    transport.value = option(url.searchParams.get("transport")?.toLowerCase())?.value ?? "auto";
    transport.addEventListener("change", () => {
      url.searchParams.set("transport", transport.value);
      history.replaceState(null, "", url);
      onTransport();
    });
    offline.addEventListener("click", () => {
      offline.ariaChecked = String(!this.#offline);
      if (this.#offline) this.#client.disconnect();
      else this.#client.connect();
      this.#show({ state: "connecting" });
    });
    document.getElementById("strip").hidden = false;
  }

  get transports() {
    return transport.value === "auto" ? ["ws", "sse", "poll"] : [transport.value];
  }

  get #offline() {
    return offline.ariaChecked === "true";
  }

  watch(client) {
    this.#client = client;
    this.#show({ state: "connecting" });
    client.onState((now) => client === this.#client && this.#show(now));
    if (this.#offline) client.disconnect();
  }

  /** A comment that was waiting for us says nothing about latency. */
  time(message) {
    if (storedAt(message) < this.#liveSince) return;
    latency.textContent = `${Math.max(0, Date.now() - storedAt(message))} ms`;
  }

  #show(now) {
    const live = now.state === "connected";
    this.#liveSince = live ? Date.now() : Infinity;
    state.textContent = state.dataset.state = this.#offline ? "Offline" : live ? "Live" : "Connecting";
    edge.textContent = live ? new URL(now.url).host : "–";
    const automatic = live && transport.value === "auto";
    option("auto").text = automatic ? `Auto: ${option(now.transport).text}` : "Automatic";
  }
}
