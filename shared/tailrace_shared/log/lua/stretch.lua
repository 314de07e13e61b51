-- What the scripts that read share: one stretch of one channel, bounded by bytes, with retention applied by this clock.
-- ARGV begins with the bytes allowed for a channel and for the call.
--include channel

local CLOCK_SLACK = 60000 -- as CLOCK_SLACK_MS in chain.py
local PAGE_ENTRIES = 1000
local BLOB_SHARE = 16 -- a page may refer to this many times its bytes
local allowed, left = tonumber(ARGV[1]), tonumber(ARGV[2])
local evicted

local function position_before(entry)
  return entry.n > 1 and entry.prev or string.format('%d-0', entry.ms)
end

-- COUNT is in entries, so ask for as many as could not be much too large.
local function collect(keys, head, from, to, count, bytes)
  local entries, step, last = {}, math.max(1, math.floor(2 ^ 20 / head.largest)), nil
  while count > 0 and bytes > 0 and last ~= to do
    local chunk = redis.call('XRANGE', keys.stream, from, to, 'COUNT', math.min(count, step))
    if #chunk == 0 then break end
    for _, raw in ipairs(chunk) do
      if not is_ours(raw[2]) then error('a foreign entry, ' .. raw[1]) end
      local at, record = #entries, raw[2][6]
      entries[at + 1], entries[at + 2], entries[at + 3] = raw[1], raw[2][2], record
      last, count, bytes, left = raw[1], count - 1, bytes - #record, left - #record - 100
      local _, outside = blob_of(record)
      if outside then bytes = bytes - outside / BLOB_SHARE end
      if bytes <= 0 then break end
    end
    from = '(' .. last
  end
  return entries, last
end

local function read(keys, mode, id, count, keep_for)
  local head = load_head(keys)
  local ms, n = split(id)
  local since, stale = 0, 0
  if not head or n == 0 then
    local meta = redis.call('HMGET', keys.meta, 'since', 'evictions')
    since = tonumber(meta[1])
    if not since then return 0 end
    if n == 0 then
      evicted = evicted or evictions()
      if evicted ~= meta[2] then since, stale = evicted ~= '0' and now or since, 1 end
    end
  end
  if head and head.since and n == 0 then since = math.min(since, head.since) end
  if not head then return {'', now, since, '', 0, {}, {}, stale} end

  local cutoff = tonumber(cutoff_of(keep_for))
  local from, to, bytes, start, older = nil, head.id, allowed, '', 0
  if mode == 'after' then
    if n == 0 then
      from = string.format('%d', math.max(cutoff, ms > head.born + CLOCK_SLACK and math.min(ms, head.ms + 1) or 0))
    elseif id ~= head.id and ms <= head.ms then
      from = ms < cutoff and string.format('%d', cutoff) or '(' .. id
    end
  elseif count > 0 then
    local first = first_entry(keys, cutoff_of(keep_for))
    local last = first and last_entry(keys, id == '+' and id or '(' .. id)
    local there = last and last.n >= first.n and messages_between(keys, first.n, last.n) or 0
    if there > 0 then
      count = math.min(count, there)
      local entry = nth_newest(keys, count, first, last)
      while mode == 'page' and count > 1 and last.offset + last.size - entry.offset > allowed do
        count = math.floor(count / 2)
        entry = nth_newest(keys, count, first, last)
      end
      from, start, older, n = entry.id, position_before(entry), count < there and 1 or 0, entry.n - 1
      if mode == 'page' then to, count, bytes = last.id, last.n - n, math.huge else count = PAGE_ENTRIES end
    elseif first and id ~= '+' then
      start = position_before(first)
    end
  end

  local entries, tombstones, last = {}, {}, nil
  if from then entries, last = collect(keys, head, from, to, count, bytes) end
  if last then
    local _, last_n = split(last)
    if last_n - n > #entries / 3 then tombstones = redis.call('ZRANGEBYSCORE', keys.notes, n + 1, last_n) end
  end
  return {head.id, head.born, since, start, older, entries, tombstones, stale}
end
