// A page of a channel's history. Asking again by its ETag shows new messages, edits and retractions alike.

import { nullIfAbsent, revalidating } from "../api.js";
import { h } from "../dom.js";
import { messageItem } from "../messages.js";
import { Panel, button, empty, link } from "../parts.js";

const PAGE = 50;

/**
 * `changed` is called after the user has changed a message. Gives the element, and a function that refreshes
 * it.
 */
export function historyPanel({ name: channel, before, id }, signal, changed) {
  let paused = false,
    forced = false,
    shown;
  const state = h("span.badge.live", "Live");
  const pause = button("Pause", togglePause, "small");
  const panel = new Panel(id ? "One message" : before ? "Older messages" : "Messages", state, pause);
  const read = revalidating("history", id ? { channel, id } : { channel, before, limit: PAGE }, signal);

  const run = panel.follow(signal, 1000, async () => {
    const wanted = () => !paused || forced || shown === undefined;
    if (!wanted()) return null;
    const page = await read().catch(nullIfAbsent);
    if (!wanted() || page === shown) return null;
    [shown, forced] = [page, false];
    const { messages, more, gap } = page ?? { messages: [] };
    const newest = (before || id) && link("channels", { name: channel }, "Newest messages");
    const older =
      more &&
      !id &&
      link("channels", { name: channel, before: messages[0]?.id ?? page.cursor }, "Older messages");
    return [
      gap && h("p.notice.warn", { key: "gap" }, "Some messages of this page are lost."),
      messages.length
        ? h(
            "ol.messages",
            messages.toReversed().map((message) => messageItem(message, changed)),
          )
        : nothing(page),
      (newest || older) && h("div.pager", { key: "pager" }, newest, older),
    ];
  });

  function nothing(page) {
    if (id) return empty("This message is gone", "It was retracted, erased or trimmed.");
    if (!page)
      return empty(
        "No such channel",
        "It holds nothing, and no rule matches it. Check the name, or add a rule to the config.",
      );
    return before
      ? empty("No older messages")
      : empty("No messages", "Publish one, or leave this open: new messages appear as they are stored.");
  }

  function togglePause() {
    paused = !paused;
    pause.textContent = paused ? "Resume" : "Pause";
    state.textContent = paused ? "Paused" : "Live";
    state.classList.toggle("live", !paused);
    run();
  }

  function refresh() {
    forced = true;
    run();
  }

  return [panel.element, refresh];
}
