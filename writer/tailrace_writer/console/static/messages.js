// A message in a list, and the dialogs that publish, edit and retract one.

import { call } from "./api.js";
import { bodyOf, decodeBase64, infoOf, kindOf } from "./bodies.js";
import { ask, warning } from "./dialogs.js";
import { h } from "./dom.js";
import { moment, timeOf } from "./format.js";
import { field, input, select, textarea } from "./forms.js";
import { compact, pretty } from "./json.js";
import { badge, button, channelLink, link, name, senderLink } from "./parts.js";

const MOST_EDITED = 2 * 1024 * 1024; // characters; a longer text area would freeze the tab
const TYPES = {
  json: "application/json",
  text: "text/plain; charset=utf-8",
  bytes: "application/octet-stream",
};

// For each form that a body is typed in: its label, the text for a message's data, and the body for a text.
const EDITORS = {
  json: ["Message, as JSON", pretty, compact],
  text: ["Message, as text", JSON.parse, (typed) => typed],
  quoted: ["Message, as text in JSON’s quotes, which keep its carriage returns", (data) => data, unquote],
  bytes: ["Message, as base64", JSON.parse, fromBase64],
};

function unquote(typed) {
  const text = JSON.parse(compact(typed));
  if (typeof text !== "string") throw new Error("This message is text, so keep it within its quotes.");
  return text;
}

function fromBase64(typed) {
  try {
    return decodeBase64(typed);
  } catch {
    throw new Error("This is not valid base64.");
  }
}

/** `changed(message)` is called after an attempt to edit or retract it. */
export function messageItem(message, changed, withChannel = false) {
  const { channel, id, sender, edited } = message,
    event = message.event ?? message.event_type;
  const then = () => changed(message);
  return h(
    "li.message",
    { key: JSON.stringify([channel, id, edited]), stateful: true },
    h(
      "div.meta",
      withChannel
        ? channelLink(channel)
        : sender === undefined
          ? h("span.nobody", "No sender")
          : senderLink(sender),
      infoOf(message.info),
      event !== undefined && badge(name(event)),
      link("channels", { name: channel, id }, h("time", { title: `Message ${id}` }, moment(timeOf(id)))),
      edited && h("span", { title: moment(timeOf(edited)) }, "edited"),
    ),
    h(
      "div.actions",
      message.data.length <= MOST_EDITED && button("Edit", () => edit(message, then), "small quiet"),
      button("Retract", () => retract(message, then), "small quiet danger"),
    ),
    bodyOf(message),
  );
}

export function publish(channel, isLatest, then) {
  ask({
    title: ["Publish to ", name(channel)],
    draft: ["publish", channel],
    verb: "Publish",
    content: [
      field("Message", textarea("body", "", { required: true, placeholder: '{"text": "Hello"}' })),
      h(
        "div.fields",
        field(
          "Kind",
          select("kind", [
            ["json", "JSON"],
            ["text", "Text"],
          ]),
        ),
        field("Event name", input("event", { placeholder: "optional" })),
        field("Sender", input("sender", { placeholder: "optional" })),
      ),
      isLatest
        ? warning("It replaces the channel’s value.")
        : h("p.hint", "Subscribers get it at once, as from your backend."),
    ],
    async run({ body, kind, event, sender }, { headers }) {
      headers["Content-Type"] = TYPES[kind];
      await call(
        "POST",
        "publish",
        { channel, event: event.trim(), sender },
        { headers, body: EDITORS[kind][2](body) },
      );
      return "Published.";
    },
    then,
  });
}

function edit(message, then) {
  const { channel, id, data } = message,
    kind = kindOf(message);
  // A text area turns each carriage return into a line feed.
  const [label, toText, toBody] =
    EDITORS[kind === "text" && JSON.parse(data).includes("\r") ? "quoted" : kind];
  ask({
    title: "Edit this message",
    draft: ["edit", channel, id],
    verb: "Save",
    content: [
      origin(message),
      field(label, textarea("body", toText(data), { dir: kind === "text" ? "auto" : "ltr" })),
      warning("Saving replaces the body for every reader, and the old one is not kept."),
    ],
    async run({ body }, { headers }) {
      await call(
        "PUT",
        "history",
        { channel, id },
        { headers: { ...headers, "Content-Type": TYPES[kind] }, body: toBody(body) },
      );
      return "Saved.";
    },
    then,
  });
}

function retract(message, then) {
  ask({
    title: "Retract this message?",
    verb: "Retract",
    danger: true,
    content: [
      origin(message),
      h("div.quote", bodyOf(message)),
      warning("It will leave the history, and subscribers will be told."),
    ],
    async run() {
      await call("DELETE", "history", { channel: message.channel, id: message.id });
      return "Retracted.";
    },
    then,
  });
}

const origin = ({ channel, id, sender }) =>
  h("p", "In ", name(channel), sender !== undefined && [", from ", name(sender)], `, ${moment(timeOf(id))}.`);
