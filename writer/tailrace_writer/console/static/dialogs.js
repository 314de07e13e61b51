// The dialog that every change goes through. It stays open, with what was typed, until the change is made.

import { Away } from "./api.js";
import { h, show } from "./dom.js";
import { Draft, valuesOf } from "./forms.js";
import { button, toast } from "./parts.js";

let current = null;

/**
 * `run(values, {headers, signal, report})` makes the change, and gives the words that announce it. `headers`
 * has the idempotency key, `signal` aborts when the dialog closes, and `report` shows progress. `draft` names
 * what is typed.
 */
export function ask({ title, content, verb, danger = false, draft: id, run, then }) {
  const closed = new AbortController();
  const fault = h("p.notice.bad", { role: "alert" }),
    progress = h("p.notice", { role: "status" });
  const cancel = button("Cancel", () => dialog.close());
  const submit = h("button", { class: danger ? "danger solid" : "primary" }, verb);
  const form = h(
    "form",
    h("h2", { id: "dialog-title" }, title),
    content,
    progress,
    fault,
    h("div.actions", cancel, submit),
  );
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  const draft = new Draft(JSON.stringify(id), form);
  const first = form.querySelector("textarea, input, select") ?? cancel; // so a stray Enter destroys nothing

  if (draft.restored) {
    const discard = () => (draft.discard(), show(progress), first.focus());
    show(progress, "This is what you typed earlier. ", button("Discard it", discard, "small"));
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true"; // `disabled` would drop the focus
    cancel.textContent = "Close";
    show(fault);
    show(progress);
    try {
      const report = (...words) => show(progress, words);
      const done = await run(valuesOf(form), {
        headers: { "Idempotency-Key": draft.key() },
        signal: closed.signal,
        report,
      });
      draft.finish();
      dialog.close();
      toast(done);
    } catch (error) {
      const words =
        error instanceof Away
          ? `${error.message} This may or may not have been done. It is safe to try again.`
          : error.message;
      if (dialog.open) show(fault, words);
      else toast(error.name === "AbortError" ? "Stopped before the end." : words);
    }
    submit.ariaDisabled = null;
    then?.();
  };
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea"))
      form.requestSubmit();
  };
  dialog.onclose = () => {
    closed.abort();
    dialog.remove();
    if (current === dialog) current = null;
    if (document.activeElement === document.body)
      document.querySelector("#screen h1").focus({ preventScroll: true });
  };
  first.autofocus = true;
  current = dialog;
  resumeDialog();
}

export function closeDialog() {
  current?.close();
  current = null;
}

/** Takes the dialog out of the way of the sign-in form, without closing it. */
export const suspendDialog = () => current?.remove();

export function resumeDialog() {
  if (!current || current.isConnected) return;
  current.removeAttribute("open");
  document.body.append(current);
  current.showModal();
}

export const warning = (...words) => h("p.notice.warn", words, " This cannot be undone.");
