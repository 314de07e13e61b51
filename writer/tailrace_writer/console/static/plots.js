// A small live line plot. Its series differ by dash as well as by colour, and the legend gives their values.

import { h, show, svg } from "./dom.js";
import { duration } from "./format.js";

const [WIDTH, HEIGHT] = [600, 100];
const SPANS_MS = [60_000, 120_000, 300_000, 600_000]; // the time axis grows with the samples

export const LONGEST_MS = SPANS_MS.at(-1);

/** The least round number that is at least `value`, and whose half is round too. */
function ceiling(value, base) {
  const unit = base ** Math.floor(Math.log(value) / Math.log(base)),
    power = unit * 10 ** Math.floor(Math.log10(value / unit));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value * 0.9999);
}

/**
 * `series` maps a sample's field to its label. `least` is the lowest top of the axis. Gives the element, and
 * `draw`.
 */
export function plot(title, series, format, { least = 2, base = 10 } = {}) {
  const fields = Object.keys(series);
  const legend = h("ul.legend"),
    yAxis = h("div.y", { "aria-hidden": "true" }),
    xAxis = h("div.x", { "aria-hidden": "true" });
  const canvas = svg("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": title,
  });
  let samples = [],
    pointer = null; // the pointer's share of the width

  function draw(given = samples) {
    if (!(samples = given).length) return;
    const end = samples.at(-1).at,
      span = SPANS_MS.find((each) => each >= end - samples[0].at) ?? LONGEST_MS;
    const peakOf = (field) => Math.max(...samples.map((sample) => sample[field] ?? 0));
    const top = ceiling(Math.max(least, ...fields.map(peakOf)), base);
    const x = (sample) => Math.round(WIDTH * (1 - (end - sample.at) / span));
    const distance = (sample) => Math.abs(x(sample) - pointer * WIDTH);
    const chosen =
      pointer === null ? samples.at(-1) : samples.reduce((a, b) => (distance(a) < distance(b) ? a : b));

    function lines(field, index) {
      const runs = [[]]; // a line breaks where nothing is known
      for (const sample of samples) {
        if (sample[field] == null || sample.afterPause) runs.push([]);
        if (sample[field] != null)
          runs.at(-1).push([x(sample), (HEIGHT * (1 - sample[field] / top)).toFixed(1)]);
      }
      const path = (finish) =>
        runs
          .filter((run) => run.length)
          .map((run) => `M${run.join("L")}${finish(run)}`)
          .join("");
      return [
        !index && svg("path", { class: "area", d: path((run) => `V${HEIGHT}H${run[0][0]}Z`) }),
        svg("path", { class: `series-${index}`, d: path(() => "h0.1") }),
      ];
    }

    const swatch = (index) =>
      svg(
        "svg",
        { viewBox: "0 0 20 8", "aria-hidden": "true" },
        svg("path", { class: `series-${index}`, d: "M1 4H19" }),
      );
    const grid = svg("path", {
      class: "grid",
      d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join(""),
    });
    show(
      canvas,
      grid,
      fields.map(lines),
      pointer !== null && svg("path", { class: "pointer", d: `M${x(chosen)} 0V${HEIGHT}` }),
    );
    show(
      legend,
      fields.map((field, index) =>
        h("li", swatch(index), `${series[field]} `, h("b", format(chosen[field]))),
      ),
    );
    show(
      yAxis,
      [top, top / 2, 0].map((value) => h("span", value ? format(value) : "0")),
    );
    const reading = pointer !== null && h("b", new Date(chosen.at).toLocaleTimeString());
    show(xAxis, h("span", `${duration(span / 1000)} ago`), reading, h("span", "now"));
    const summary = fields.map(
      (field) => `${series[field]} ${format(samples.at(-1)[field])} now, at most ${format(peakOf(field))}`,
    );
    canvas.setAttribute("aria-label", `${title}: ${summary.join("; ")}`);
  }

  canvas.onpointermove = canvas.onpointerleave = (event) => {
    const box = canvas.getBoundingClientRect();
    pointer = event.type === "pointerleave" ? null : (event.clientX - box.left) / box.width;
    draw();
  };
  return {
    element: h(
      "section.panel.plot",
      h("div.top", h("h2", title), legend),
      h("div.chart", yAxis, canvas, xAxis),
    ),
    draw,
  };
}
