// Turns two answers of /v1/status into rates and percentiles. Counters only grow under one process's `id`.

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** Each process with its earlier self. One that has just started has none, and is left out. */
function pairs(before, now) {
  const earlier = new Map(before.map((process) => [process.id, process]));
  return now
    .map((process) => [earlier.get(process.id), process])
    .filter(([was, is]) => was && is.at > was.at && was.workers === is.workers);
}

/** A counter's growth a second over these processes, or null while that is unknown. */
export function rate(before, now, counter) {
  const known = pairs(before, now);
  const growth = ([was, is]) =>
    Math.max(0, (is.counters[counter] ?? 0) - (was.counters[counter] ?? 0)) / ((is.at - was.at) / 1000);
  return known.length || !now.length ? sum(known.map(growth)) : null;
}

/** The seconds within which `share` of the deliveries between the answers were made, or null if none was. */
export function percentile(before, now, share) {
  const buckets = new Map(); // by upper bound
  for (const [was, is] of pairs(before, now).filter((pair) => pair.every((process) => process.latency))) {
    is.latency.counts.forEach((count, index) => {
      const bound = is.latency.bounds[index] ?? Infinity;
      buckets.set(bound, (buckets.get(bound) ?? 0) + Math.max(0, count - was.latency.counts[index]));
    });
  }
  let rank = share * sum([...buckets.values()]),
    lower = 0;
  for (const [upper, count] of [...buckets].sort(([a], [b]) => a - b)) {
    // Interpolated within the bucket, as Prometheus does.
    if (count && rank <= count) return upper === Infinity ? lower : lower + ((upper - lower) * rank) / count;
    [rank, lower] = [rank - count, upper];
  }
  return null;
}

/** The site's figures between two answers. `before` is null for the first. */
export function figures(before, now) {
  const [edges, writers] = ["edges", "writers"].map((role) => [before?.[role] ?? [], now[role]]);
  const memory = now.redis.map((primary) => primary.used_bytes);
  return {
    connections: sum(now.edges.map((edge) => edge.connections)),
    deliveries: rate(...edges, "deliveries"),
    connects: rate(...edges, "connects"),
    gaps: rate(...edges, "gaps"),
    publishes: rate(...writers, "publishes"),
    refusals: rate([...edges[0], ...writers[0]], [...now.edges, ...now.writers], "refusals"),
    median: percentile(...edges, 0.5),
    slowest: percentile(...edges, 0.99),
    memory: memory.includes(null) ? null : sum(memory),
  };
}
