// Signing in and out, and the banner for a writer that is away.

import { Away, forgetKey, isSignedIn, probe, redeem, signIn, writer } from "./api.js";
import { resumeDialog, suspendDialog } from "./dialogs.js";
import { byId } from "./dom.js";
import { poll, resumePolls } from "./polling.js";

let probing = null;

/**
 * Calls `onEnter` after each sign-in. The screen is only hidden meanwhile, so a refused key loses nothing.
 */
export function startSession(onEnter) {
  async function enter(attempt, explain) {
    byId("refusal").textContent = "";
    try {
      await attempt;
    } catch (error) {
      if (!isSignedIn()) leave(error instanceof Away || error.status >= 500 ? error.message : explain(error));
      return;
    }
    byId("sign-in").reset();
    byId("door").hidden = true;
    byId("shell").hidden = false;
    onEnter();
    resumeDialog();
    resumePolls();
  }

  function takeTicket(event) {
    if (!location.hash.startsWith("#ticket=")) return;
    const ticket = location.hash.slice("#ticket=".length);
    history.replaceState(null, "", (event && new URL(event.oldURL).hash) || "#/");
    enter(
      redeem(ticket),
      () => "This link is out of date. Use the one that tailrace dev printed last, or the API key.",
    );
  }

  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    enter(signIn(byId("key").value.trim()), (error) =>
      error.status === 401 ? "That is not this writer’s API key." : error.message,
    );
  };
  byId("sign-out").onclick = () => {
    leave("");
    location.reload(); // drops the messages in memory too
  };
  byId("host").textContent = location.host;
  writer.addEventListener("refused", () =>
    leave("The writer no longer takes that key. Sign in to go on where you were."),
  );
  writer.addEventListener("away", onAway);
  writer.addEventListener("back", onBack);
  addEventListener("hashchange", takeTicket);
  addEventListener("pagehide", () => leave("")); // or the Back button could bring back a page that is signed in
  byId("key").focus();
  takeTicket();
}

function leave(reason) {
  forgetKey();
  suspendDialog();
  byId("shell").hidden = true;
  byId("door").hidden = false;
  byId("refusal").textContent = reason;
  byId("key").select();
  byId("key").focus();
}

function onAway({ detail }) {
  if (probing) return;
  byId("away").textContent = `${detail} What you see may be out of date. The console keeps trying.`;
  probing = new AbortController();
  poll(probing.signal, 2000, () => probe().catch(() => {}));
}

function onBack() {
  byId("away").textContent = "";
  probing?.abort();
  probing = null;
}
