// Shows the screen that the address's fragment names.

import { isSignedIn } from "./api.js";
import { closeDialog } from "./dialogs.js";
import { byId } from "./dom.js";
import { empty, heading, link } from "./parts.js";
import { bansScreen } from "./screens/bans.js";
import { channelScreen } from "./screens/channel.js";
import { channelsScreen } from "./screens/channels.js";
import { hiddenScreen } from "./screens/hidden.js";
import { overviewScreen } from "./screens/overview.js";
import { senderScreen } from "./screens/sender.js";
import { sendersScreen } from "./screens/senders.js";
import { webhooksScreen } from "./screens/webhooks.js";
import { startSession } from "./session.js";

// A screen takes the fragment's parameters and a signal that aborts when the user leaves, and gives its
// elements.
const SCREENS = new Map([
  ["", overviewScreen],
  ["channels", (query, signal) => (query.name ? channelScreen : channelsScreen)(query, signal)],
  ["senders", (query, signal) => (query.name ? senderScreen : sendersScreen)(query, signal)],
  ["bans", bansScreen],
  ["webhooks", webhooksScreen],
  ["hidden", hiddenScreen],
]);

const unknownScreen = () => [
  heading("No such screen"),
  empty("The console has nothing at this address", link("", {}, "Go to the overview")),
];
const focusHeading = () => byId("screen").querySelector("h1").focus();

let visit = null,
  outdated = true;

function navigate() {
  if (!isSignedIn() || !outdated) return;
  outdated = false;
  visit?.abort();
  visit = new AbortController();
  closeDialog();
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const screen = SCREENS.get(name) ?? unknownScreen;
  byId("screen").replaceChildren(...screen(Object.fromEntries(new URLSearchParams(query)), visit.signal));
  for (const tab of document.querySelectorAll("header nav a")) {
    if (tab.hash === `#/${name}`) tab.setAttribute("aria-current", "page");
    else tab.removeAttribute("aria-current");
  }
  document.title = `${byId("screen").querySelector("h1").textContent} · Tailrace`;
  scrollTo(0, 0);
  focusHeading();
}

byId("skip").onclick = focusHeading;
startSession(() => {
  navigate();
  focusHeading();
});
addEventListener("hashchange", ({ newURL }) => {
  if (newURL !== location.href) return; // it has changed again, or held a ticket
  outdated = true;
  navigate();
});
