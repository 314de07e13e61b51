// A message as an element, as comments.py makes one on the server. What a poster wrote is only ever text.

export const LONGEST_TEXT = 2000;
const LONGEST_NAME = 60;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const shown = (value, longest) => (typeof value === "string" ? [...value.trim()].slice(0, longest).join("") : "");

/** When a message was stored: its ID starts with the milliseconds. */
export const storedAt = (message) => Number.parseInt(message.id, 10);

export const authorOf = ({ info, sender }) =>
  shown(info?.name, LONGEST_NAME) || shown(sender, LONGEST_NAME) || "Anonymous";

export function draw(author, text) {
  const item = document.getElementById("blank").content.firstElementChild.cloneNode(true);
  const words = author.split(/\s+/);
  const avatar = item.querySelector(".avatar");
  avatar.textContent = words.slice(0, 2).map(([initial]) => initial).join("");
  avatar.dataset.tint = words[0].toLowerCase();
  item.querySelector(".author").textContent = author;
  item.querySelector(".text").textContent = text;
  return item;
}

/** A message may hold any JSON value, or bytes, so nothing about its shape is assumed. */
export function drawMessage(message) {
  const item = draw(authorOf(message), "");
  showBody(item, message);
  item.dataset.id = item.querySelector("[name=id]").value = message.id;
  item.dataset.sender = item.querySelector("[name=sender]").value = message.sender ?? "";
  markIfMine(item);
  const time = item.querySelector("time");
  time.dateTime = new Date(storedAt(message)).toISOString();
  localize(time);
  return item;
}

/** Show the body of a message, or of an `edited` event. */
export function showBody(item, { type, edited, data, encoding }) {
  item.querySelector(".text").textContent = encoding ? "" : shown(data?.text ?? data, LONGEST_TEXT);
  item.querySelector(".edited").hidden = type !== "edited" && !edited;
  item.dataset.ref = typeof data?.ref === "string" ? data.ref : "";
}

/** This only shows the author's buttons. The edge decides who may use them. */
export function markIfMine(item) {
  item.classList.toggle("mine", item.dataset.sender === document.getElementById("thread").dataset.guest);
}

export function localize(time) {
  const date = new Date(time.dateTime);
  time.textContent = (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** Remove a comment without dropping the keyboard's focus to the top of the page. */
export function remove(item) {
  if (item.contains(document.activeElement)) {
    (item.nextElementSibling ?? item.previousElementSibling ?? document.getElementById("comments")).focus();
  }
  item.remove();
}
