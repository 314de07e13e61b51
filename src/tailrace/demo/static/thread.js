// Keeps the list that the server rendered up to date: new comments, older ones, edits, retractions and gaps.

import { attempt, instead, post } from "./actions.js";
import { drawMessage, localize, markIfMine, remove, showBody } from "./comments.js";
import { keepingEditors, openEditor } from "./editor.js";
import { loadClient } from "./loader.js";
import { ban, submit } from "./moderating.js";
import { Outbox } from "./outbox.js";
import { Room } from "./room.js";
import { Strip } from "./strip.js";

const RETRY_MS = 2000;
const NO_EDGE = "Live comments are unavailable just now. What you post will wait.";

const [thread, list, older, notice] = ["thread", "comments", "older", "notice"].map((id) =>
  document.getElementById(id),
);
const { channel, guest, guestName, tokenUrl, pageSize: limit } = thread.dataset;
const edges = thread.dataset.edges.split(" ");
edges.push(...edges.splice(0, new URL(location).searchParams.get("edge") ?? thread.dataset.firstEdge));

let cursor = thread.dataset.cursor; // all up to here is on the page, so subscribing after it misses nothing
let client, subscription;
let edition = 0; // counts the times that the list was replaced, so that a late answer can be dropped
// A page of older comments may have been on its way when one of them was retracted or edited.
const retracted = new Set();
const edits = new Map();

list.querySelectorAll("time").forEach(localize);
[...list.children].forEach(markIfMine);
const outbox = new Outbox(channel, guest, guestName, () => cursor);
const room = new Room(channel, guest);

instead(older, "click", () => loadOlder((first) => first?.focus()));

instead(list, "submit", (form) => {
  if (form.closest(".delete")) deleteComment(form);
  if (form.closest(".ban")) ban(form);
});

list.addEventListener("click", (event) => {
  // The second half of a double click would close what the first half opened, or open a neighbour's.
  if (event.detail > 1 && event.target.closest(".actions :is(summary, button)")) return event.preventDefault();
  if (event.target.matches(".revise")) {
    openEditor(event.target.closest(".comment"), (id, data) => loadedClient().edit(channel, id, data));
  }
});

const { Tailrace, edge: answering } = await loadClient(edges, () => (notice.textContent = NO_EDGE));
if (notice.textContent === NO_EDGE) notice.textContent = "";
edges.push(...edges.splice(0, edges.indexOf(answering)));
const strip = new Strip(connect);
connect();

function connect() {
  const previous = client;
  client = new Tailrace({
    url: edges,
    transports: strip.transports,
    token: async () => (await (await post(tokenUrl)).json()).token,
  });
  previous?.close();
  strip.watch(client);
  room.use(client);
  if (cursor) subscribe();
  else startOver("");
  outbox.use(client);
}

function loadedClient() {
  if (!client) throw new Error("no edge has answered yet");
  return client;
}

function itemOf(id) {
  return [...list.children].find((each) => each.dataset.id === id);
}

/** The comment leaves this page as it leaves every other: when its retraction arrives. */
async function deleteComment(form) {
  const button = form.querySelector("button");
  const label = button.textContent;
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  button.textContent = "Deleting…"; // while offline, an author's request waits
  await attempt(form, "The comment could not be deleted", () =>
    thread.classList.contains("moderating") ? submit(form) : loadedClient().retract(channel, form.elements.id.value),
  );
  form.ariaBusy = null;
  button.textContent = label;
}

function subscribe() {
  subscription = client.subscribe(channel, {
    after: cursor,
    onMessage(message) {
      cursor = message.id;
      if (message.sender === guest) outbox.settle(message.data?.ref);
      const item = drawMessage(message);
      item.classList.add("fresh");
      list.prepend(item);
      strip.time(message);
      room.stopped(message.sender);
    },
    onEdited(edit) {
      cursor = edit.id;
      const item = itemOf(edit.target);
      if (item) showBody(item, edit);
      else edits.set(edit.target, edit);
    },
    onRetracted({ id, target }) {
      cursor = id;
      retracted.add(target);
      const item = itemOf(target);
      if (item) remove(item);
      refill();
    },
    onDeleted({ id }) {
      cursor = id;
      replace({ messages: [], more: false });
      notice.textContent = "This thread was cleared.";
    },
    // What was missed may include edits and retractions, so the comments on the page cannot be trusted either.
    onGap: () => startOver("Some comments went missing while you were away. These are the newest."),
    onPresence: (presence) => room.count(presence),
    onSignal: (signal) => room.hear(signal),
    onError(error) {
      notice.textContent = `Live updates have stopped: ${error.detail}`;
    },
  });
}

/** Do what the server did: show the newest page, and subscribe from its cursor. */
async function startOver(explanation) {
  const mine = ++edition;
  subscription?.unsubscribe();
  subscription = cursor = null;
  while (mine === edition) {
    const page = await client.history(channel, { limit }).catch(() => null);
    if (page && mine === edition) {
      replace(page);
      notice.textContent = explanation;
      cursor = page.cursor;
      return subscribe();
    }
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

function replace(page) {
  edition++;
  edits.clear();
  keepingEditors(list, () => {
    list.replaceChildren();
    append(page);
  });
}

function append(page) {
  const items = page.messages.filter(({ id }) => !retracted.has(id)).map(drawMessage).reverse();
  for (const item of items) if (edits.has(item.dataset.id)) showBody(item, edits.get(item.dataset.id));
  list.append(...items);
  older.hidden = !page.more;
  if (page.messages.length) {
    older.search = withBefore(page.messages[0].id);
    refill();
  }
  return items;
}

function loadOlder(onShown) {
  return attempt(older.parentElement, "Older comments could not be loaded", async () => {
    const [mine, from] = [edition, older.search];
    const page = await loadedClient().history(channel, { before: new URLSearchParams(from).get("before"), limit });
    if (mine !== edition || from !== older.search) return;
    const [first] = append(page);
    onShown?.(first);
  });
}

/** When every comment on the page has been deleted, older ones take their place. */
function refill() {
  if (!list.children.length && !older.hidden) loadOlder();
}

function withBefore(id) {
  const query = new URLSearchParams(older.search);
  query.set("before", id);
  return query;
}
