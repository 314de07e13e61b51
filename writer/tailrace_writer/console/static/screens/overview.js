// The site's health: figures, live plots, processes and Redis.

import { call } from "../api.js";
import { h, show } from "../dom.js";
import { NONE, amount, bytes, count, duration } from "../format.js";
import { Panel, badge, code, heading, name, table } from "../parts.js";
import { LONGEST_MS, plot } from "../plots.js";
import { figures, rate } from "../rates.js";

const EVERY_MS = 2000;
const PAUSE_MS = 15_000; // answers further apart are not compared
const NEARLY_FULL = 0.85;

let samples = [],
  last = null; // they outlast the screen, so the plots are still there on return

export function overviewScreen(_, signal) {
  const notices = h("div.side.notices"),
    tiles = h("dl.tiles");
  const processes = new Panel("Edges and writers"),
    redis = new Panel("Redis");
  const plots = [
    plot("Connections", { connections: "Open" }, amount),
    plot("Messages a second", { deliveries: "Delivered", publishes: "Published" }, amount),
    plot("Delivery latency", { median: "Median", slowest: "p99" }, duration, { least: 0.002 }),
    plot("Redis memory", { memory: "Used" }, bytes, { least: 1024, base: 1024 }),
    plot("Connects a second", { connects: "New" }, amount),
    plot("Faults a second", { refusals: "Refusals", gaps: "Gaps" }, amount),
  ];
  showTiles(tiles, null, {});

  processes.follow(signal, EVERY_MS, async () => {
    const status = await call("GET", "status", {}, { signal }),
      at = Date.now();
    const before = last && at - last.at < PAUSE_MS ? last : null;
    last = { ...status, at };
    samples = [
      ...samples.filter((each) => each.at > at - LONGEST_MS),
      { ...figures(before, status), at, afterPause: !before },
    ];
    showTiles(tiles, status, samples.at(-1));
    show(
      notices,
      troubles(status).map((words) => h("p.notice.warn", words)),
    );
    for (const each of plots) each.draw(samples);
    show(redis.body, table(["Primary", "Used#", "Limit#", "Share"], status.redis.map(redisRow)));
    const rows = ["edges", "writers"].flatMap((role) =>
      status[role].map((process) => processRow(role, process, before)),
    );
    return table(["Process", "Role", "Up#", "Workers#", "Connections#", "Messages/s#", "Config"], rows);
  });

  // One request feeds the whole screen, so its failure is moved to the top.
  return [
    heading("Overview", "The plots fill while this screen is open."),
    processes.fault,
    notices,
    tiles,
    h(
      "div.plots",
      plots.map((each) => each.element),
    ),
    processes.element,
    redis.element,
  ];
}

function showTiles(tiles, status, now) {
  const values = {
    Edges: count(status?.edges.length),
    Connections: count(now.connections),
    "Published/s": amount(now.publishes),
    "Delivered/s": amount(now.deliveries),
    "Latency, p99": duration(now.slowest),
    "Redis memory": bytes(now.memory),
  };
  show(
    tiles,
    Object.entries(values).map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );
}

function troubles({ edges, writers, redis, incomplete }) {
  const configs = new Set([...edges, ...writers].map((process) => process.config));
  return [
    incomplete && `These figures are incomplete: ${incomplete}.`,
    !edges.length && [
      "No edge answers, so clients have nothing to connect to. Start ",
      code("tailrace edge"),
      " on the same Redis and prefix.",
    ],
    (configs.size > 1 || configs.has(null)) &&
      "The processes run different configs. That is usual for a moment after a change. If it lasts, look in their logs for a file that was refused.",
    ...redis.map((primary) => primary.used_bytes === null && `Redis at ${primary.name} does not answer.`),
    ...redis.map(
      (primary) =>
        primary.limit_bytes &&
        primary.used_bytes > NEARLY_FULL * primary.limit_bytes &&
        `Redis at ${primary.name} is nearly full. Raise its maxmemory, or keep less history.`,
    ),
  ].filter(Boolean);
}

function processRow(role, process, before) {
  const isEdge = role === "edges";
  return [
    process.id,
    name(process.name),
    isEdge ? "Edge" : "Writer",
    duration(Math.max(1, Math.round((process.at - process.started) / 1000))),
    count(process.workers),
    isEdge ? count(process.connections) : NONE,
    amount(rate(before?.[role] ?? [], [process], isEdge ? "deliveries" : "publishes")),
    process.config ? code(process.config) : badge("Workers differ", "warn"),
  ];
}

function redisRow({ name: address, used_bytes: used, limit_bytes: limit }) {
  const meter = () =>
    h("meter", { value: used / limit, high: NEARLY_FULL, optimum: 0, "aria-label": "Share of the limit" });
  const share =
    used === null
      ? badge("No answer", "bad")
      : limit
        ? [meter(), `${Math.round((100 * used) / limit)}%`]
        : NONE;
  return [address, name(address), bytes(used), limit ? bytes(limit) : used === null ? NONE : "None", share];
}
