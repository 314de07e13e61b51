// A moderator's controls. They go through the site, which knows who moderates and holds the API key.

import { ask, attempt, instead, post } from "./actions.js";

const [thread, toggle, panel] = ["thread", "moderator", "bans"].map((id) => document.getElementById(id));
const rows = panel.querySelector("ol");
let asked = 0; // counts requests for the list, so that a late answer can be dropped

export const submit = (form) => post(form.action, new FormData(form));

instead(toggle, "submit", (form) =>
  attempt(form, "Moderating is unavailable", async () => {
    const on = !thread.classList.contains("moderating");
    await post(form.action, { on });
    form.querySelector("button").ariaChecked = String(thread.classList.toggle("moderating", on));
    if (on) await showBans();
  }),
);

instead(rows, "submit", (form) =>
  attempt(form, "The ban could not be lifted", async () => {
    await submit(form);
    await showBans();
    (rows.querySelector("li") ?? document.getElementById("comments")).focus();
  }),
);

// The second half of a double click would lift the next ban.
rows.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());

export function ban(form) {
  return attempt(form, "The ban did not finish", async () => {
    try {
      await submit(form);
    } finally {
      await showBans(); // the ban may stand although removing the comments failed
    }
    const sender = form.elements.sender.value;
    form.reset();
    form.closest("details").open = false;
    [...rows.children].find((row) => row.querySelector("[name=sender]").value === sender)?.focus();
  });
}

function showBans() {
  const mine = ++asked;
  return attempt(panel, "The bans could not be loaded", async () => {
    const { bans } = await (await ask(panel.dataset.url)).json();
    if (mine === asked) rows.replaceChildren(...bans.map(drawBan));
  });
}

function drawBan({ sender, name, reason }) {
  const row = document.getElementById("blank-ban").content.firstElementChild.cloneNode(true);
  row.querySelector("[name=sender]").value = sender;
  row.querySelector(".name").textContent = name;
  row.querySelector(".why").textContent = reason;
  return row;
}
