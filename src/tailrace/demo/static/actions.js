// Links and forms that work without a page load, and say beside themselves when they fail.

export const post = (url, fields) => ask(url, { method: "POST", body: new URLSearchParams(fields) });

export async function ask(url, options) {
  const response = await fetch(url, { headers: { Accept: "application/json" }, ...options }).catch(() => {
    throw new Error("the site cannot be reached");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  throw new Error(answer?.detail ?? `the site answered ${response.status}`);
}

/** Why Tailrace refused a post or an edit, in words for its author, or undefined if it did not. */
export function objection({ code, detail }) {
  if (code === "rejected") return detail;
  if (code === "banned") return `You are banned from commenting. ${detail}`;
  if (code === "locked") return "This thread is locked.";
  if (code === "rate_limited") return "You are posting too fast. Wait a moment.";
}

/** Do `work`, and show a failure in the `.error` that is a child of `place`. */
export async function attempt(place, failure, work) {
  const error = place.querySelector(":scope > .error");
  error.textContent = "";
  try {
    await work();
  } catch (cause) {
    error.textContent = objection(cause) ?? `${failure}: ${cause.message}`;
    error.scrollIntoView({ block: "nearest" });
  }
}

/** Do a link's or a form's work in place of a page load. */
export function instead(element, type, work) {
  element.addEventListener(type, (event) => {
    event.preventDefault();
    work(event.target);
  });
}
