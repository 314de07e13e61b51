// Keeps the list that the server rendered up to date: new comments, older ones, retractions and gaps.

import { drawMessage, localize, remove } from "./comments.js";
import { Outbox } from "./outbox.js";
import { Strip } from "./strip.js";

const RETRY_MS = 2000;

const [thread, list, older, notice] = ["thread", "comments", "older", "notice"].map((id) =>
  document.getElementById(id),
);
const { channel, guest, guestName, tokenUrl, pageSize: limit } = thread.dataset;
const edges = thread.dataset.edges.split(" ");
edges.push(...edges.splice(0, new URL(location).searchParams.get("edge") ?? thread.dataset.firstEdge));

let cursor = thread.dataset.cursor; // all up to here is on the page, so subscribing after it misses nothing
let client, subscription;
let edition = 0; // counts the times that the list was replaced, so that a late answer can be dropped
const retracted = new Set(); // a page of older comments may have been on its way

list.querySelectorAll("time").forEach(localize);
const { Tailrace } = await loadClient();
const outbox = new Outbox(channel, guestName);
const strip = new Strip(connect);
connect();

/** With one address in front of your edges, this is a plain `import`. */
async function loadClient() {
  for (const edge of edges) {
    try {
      return await import(`${edge}/v1/client.js`);
    } catch (error) {
      console.warn(error);
    }
  }
  notice.textContent = "Live comments are unavailable. Reload to try again.";
  throw new Error("no edge served the client");
}

function connect() {
  const previous = client;
  client = new Tailrace({
    url: edges,
    transports: strip.transports,
    token: async () => (await (await post(tokenUrl)).json()).token,
  });
  previous?.close();
  strip.watch(client);
  if (cursor) subscribe();
  else startOver("");
  outbox.use(client);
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
    },
    onRetracted({ id, target }) {
      cursor = id;
      retracted.add(target);
      const item = [...list.children].find((each) => each.dataset.id === target);
      if (item) remove(item);
    },
    onDeleted({ id }) {
      cursor = id;
      replace({ messages: [], more: false });
      notice.textContent = "This thread was cleared.";
    },
    // What was missed may include retractions, so the comments on the page cannot be trusted either.
    onGap: () => startOver("Some comments went missing while you were away. These are the newest."),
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
  list.replaceChildren();
  append(page);
}

function append(page) {
  const items = page.messages.filter(({ id }) => !retracted.has(id)).map(drawMessage).reverse();
  list.append(...items);
  older.hidden = !page.more;
  if (page.messages.length) older.search = withBefore(page.messages[0].id);
  return items;
}

function withBefore(id) {
  const query = new URLSearchParams(older.search);
  query.set("before", id);
  return query;
}

async function post(url, fields) {
  const response = await fetch(url, { method: "POST", body: new URLSearchParams(fields) });
  if (!response.ok) throw new Error(`the site answered ${response.status}`);
  return response;
}

/** Do a link's or a form's work in place of a page load. */
function instead(element, type, failure, work) {
  element.addEventListener(type, async (event) => {
    event.preventDefault();
    try {
      await work(event);
      if (notice.textContent.startsWith(failure)) notice.textContent = "";
    } catch (error) {
      notice.textContent = `${failure}: ${error.detail ?? error.message}`;
    }
  });
}

instead(older, "click", "Older comments could not be loaded", async () => {
  const [mine, from] = [edition, older.search];
  const page = await client.history(channel, { before: new URLSearchParams(from).get("before"), limit });
  if (mine === edition && from === older.search) append(page)[0]?.focus();
});

// The comment leaves this page as it leaves every other: when its retraction arrives.
instead(list, "submit", "The comment could not be deleted", ({ target }) =>
  post(target.action, new FormData(target)),
);

instead(document.getElementById("moderator"), "submit", "Moderating is unavailable", async ({ target }) => {
  const on = !thread.classList.contains("moderating");
  await post(target.action, { on });
  target.querySelector("button").ariaChecked = String(thread.classList.toggle("moderating", on));
});
