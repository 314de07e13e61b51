// The transports for networks that block WebSockets: SSE, long polling and the iframe.

import { CHANGED, Connection } from "./connection.js";
import { fault } from "./errors.js";
import { route, startQuery } from "./http.js";
import { TIMER_MOST_MS } from "./timers.js";

const FRAME_LOADED_MS = 300; // a frame's last events may come just after its `load`

/** Reads with `fetch`, because an EventSource hides why it was refused. */
export class StreamConnection extends Connection {
  async run() {
    const response = await this.get("sse", await this.streamQuery(), { Accept: "text/event-stream" });
    if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
      throw fault("unreachable", "the answer is not an event stream");
    }
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let partial = "";
    for (let chunk; !(chunk = await reader.read()).done;) {
      this.heard();
      const lines = chunk.value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop();
      // An edge writes each event's JSON on one line, and the JSON repeats the other fields.
      for (const line of lines.filter((each) => each.startsWith("data:"))) {
        const event = JSON.parse(line.slice("data:".length));
        if (event.type === "subscribed") this.owner.connected();
        this.dispatch(event);
      }
    }
    throw fault("unreachable", "the stream ended");
  }
}

export class PollConnection extends Connection {
  async run() {
    await this.locate();
    // Resuming from "0" would hide a gap, so get a real position. Only a poll of one channel returns one.
    const leaveZero = async (each) => {
      const [id] = (await this.poll(startQuery([each]), 0)).split("~"); // the rest is about presence
      this.dispatch({ type: "position", channel: each.channel, id });
    };
    await Promise.all(this.subscriptions.filter((each) => each.position === "0").map(leaveZero));
    // The first poll does not wait, so that we know at once whether polling works.
    let cursor = await this.poll(startQuery(this.subscriptions), 0);
    const channels = this.subscriptions.map((each) => ["channel", each.channel]);
    const seconds = Math.min(25, (this.timeouts.silence * 0.7) / 1000).toFixed(3);
    while (!this.signal.aborted) {
      this.heard();
      this.owner.connected();
      // A resumed poll sends no `subscribed`, which the client needs as proof that its token is good.
      for (const { channel } of this.subscriptions) this.dispatch({ type: "subscribed", channel });
      cursor = await this.poll([...channels, ["after", cursor]], seconds);
    }
  }
}

export class FrameConnection extends Connection {
  async run() {
    const { signal } = this;
    if (document.readyState !== "complete") {
      // A frame that never finishes would hold back the page's `load` for ever.
      this.expect(TIMER_MOST_MS);
      await new Promise((resolve) => addEventListener("load", () => setTimeout(resolve), { signal }));
      this.expect(this.timeouts.connect);
    }
    const frame = document.createElement("iframe");
    frame.style.display = "none";
    const query = [...(await this.streamQuery()), ["origin", location.origin], ["token", this.token]];
    // `#once` stops the frame from reloading itself, which would keep one edge and token and hide a refusal.
    frame.src = `${route(this.edge, "iframe", query)}#once`;
    if (signal.aborted) return;
    const edgeOrigin = new URL(this.edge).origin;
    const received = ({ source, origin, data: event }) => {
      if (source !== frame.contentWindow || origin !== edgeOrigin) return;
      this.heard();
      if (event.type === "finished") return this.end(CHANGED);
      if (event.type === "disconnected") return this.end(fault("unreachable", "the frame's stream ended"));
      if (event.type === "subscribed") this.owner.connected();
      this.dispatch(event);
    };
    addEventListener("message", received, { signal });
    // A document that loads and does not say that it has ended is an error page, which we cannot read.
    frame.onload = () => this.expect(FRAME_LOADED_MS);
    signal.addEventListener("abort", () => frame.remove());
    document.body.append(frame);
  }
}
