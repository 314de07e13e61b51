// Editing one's own comment in place. The new text shows here as in every other tab: when the edit arrives.

import { attempt, instead } from "./actions.js";

/** `save(id, data)` stores the edit. */
export function openEditor(item, save) {
  const form = document.getElementById("editor").content.firstElementChild.cloneNode(true);
  const [field, button] = form.elements;
  const comment = () => form.closest(".comment"); // not always `item`: see `keepingEditors`

  function close() {
    const focused = form.contains(document.activeElement);
    const opener = comment().querySelector(".revise");
    form.remove();
    if (focused) opener.focus();
  }

  function setSaving(saving) {
    field.readOnly = saving;
    button.textContent = saving ? "Saving…" : "Save";
    form.querySelector(".cancel").hidden = saving; // an edit that is on its way cannot be called back
  }

  instead(form, "submit", () => {
    if (field.readOnly) return;
    attempt(form, "The edit could not be saved", async () => {
      const { id, ref } = comment().dataset;
      const text = field.value.trim();
      setSaving(true);
      try {
        // An edit replaces the whole body, and the outbox knows a stored comment by its `ref`.
        if (text !== comment().querySelector(".text").textContent) await save(id, { text, ref });
        close();
      } catch (error) {
        setSaving(false);
        throw error;
      }
    });
  });
  form.querySelector(".cancel").onclick = close;
  form.addEventListener("keydown", (event) => {
    if (event.isComposing || field.readOnly) return;
    if (event.key === "Escape") close();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });

  field.value = item.querySelector(".text").textContent;
  item.querySelector(".text").before(form);
  field.focus();
}

/** Redraw `list`, and move each open editor, with what was typed in it, to its comment's new element. */
export function keepingEditors(list, redraw) {
  const focused = document.activeElement;
  const open = new Map([...list.querySelectorAll(".editor")].map((form) => [form.closest(".comment").dataset.id, form]));
  redraw();
  for (const item of list.children) {
    if (open.has(item.dataset.id)) item.querySelector(".text").before(open.get(item.dataset.id));
  }
  if (list.contains(focused)) focused.focus();
}
