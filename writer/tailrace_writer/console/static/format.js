// Numbers, sizes and times in words.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const NONE = "–";

export const count = (number) => (number == null ? NONE : whole.format(number));
export const amount = (number) =>
  number == null ? NONE : number >= 100 ? count(Math.round(number)) : rough.format(+number.toFixed(2));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const moment = (ms) => moments.format(ms);
export const timeOf = (id) => Number(id.split("-")[0]);

export function bytes(number) {
  if (number == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  return `${amount(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 1) return `${amount(seconds * 1000)} ms`;
  if (seconds < 90) return `${amount(+seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return plural(Math.round(seconds / 86400), "day");
}

export function relative(ms) {
  const seconds = (ms - Date.now()) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  const span = duration(Math.round(Math.abs(seconds)));
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}
