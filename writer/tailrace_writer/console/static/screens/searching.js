// The search bar of the lists of channels and senders.

import { h } from "../dom.js";
import { field, input, toolbar } from "../forms.js";
import { address, replaceAddress } from "../parts.js";

export const patternOf = (text) => (text.includes("*") ? text : text ? `*${text}*` : "*");

/** Search calls `start(text)`. Open goes to the page of the exact name, which need not be in the list. */
export function searchBar(screen, noun, text, start) {
  const box = input("text", {
    type: "search",
    value: text,
    placeholder: "Part of a name, or a * pattern",
  });

  function submit(_, pressed) {
    const typed = box.value.trim();
    if (pressed?.value !== "open") {
      replaceAddress(address(screen, { search: typed }));
      start(typed);
    } else if (typed) {
      location.hash = address(screen, { name: typed });
    } else {
      box.setCustomValidity(`Type the ${noun.toLowerCase()}’s whole name first.`);
      box.reportValidity();
      box.onblur = box.onkeydown = box.oninput = () => box.setCustomValidity("");
    }
  }

  const form = toolbar(
    submit,
    field(noun, box),
    h("button.primary", "Search"),
    h("button", { value: "open", title: "Go to this exact name" }, "Open"),
  );
  form.setAttribute("role", "search");
  return form;
}
