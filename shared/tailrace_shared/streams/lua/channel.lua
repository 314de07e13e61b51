-- What the scripts share: a channel's keys, its state, and the steps of an append.
-- On an append's path, constants for Redis are strings and `+ 0` stands for `tonumber`: both are much faster.
--include lua/clock

local HEAD_GRACE = 25 * 3600 * 1000 -- as HEAD_GRACE_MS in chain.py
local ERASURE = 'd\n\n' -- the record, as records.py packs it; a text for subscribers may follow
local RINGS_KEPT = '1000' -- an edge that falls further behind rereads its channels
local LONG_RUN = 100 -- of tombstones, or of other entries that are not messages

-- A channel's five keys, from KEYS[at] on: its partition's record and doorbell, its state, its stream and its notes.
local function channel_keys(at)
  return {meta = KEYS[at], bell = KEYS[at + 1], head = KEYS[at + 2], stream = KEYS[at + 3], notes = KEYS[at + 4]}
end

local function is_known_format(version, newest)
  return version == '1' or version == newest
end

local function split(id)
  local ms, n = string.match(id, '^(%d+)-(%d+)$')
  return tonumber(ms), tonumber(n)
end

-- An entry's fields are p (the ID before it), o (the bytes stored before it) and r (its record).
local function is_ours(fields)
  return fields[1] == 'p' and fields[3] == 'o' and fields[5] == 'r'
end

-- For a record whose body is outside Redis: the blob's name and size. Such a record's kind is in upper case.
local function blob_of(record)
  if (string.byte(record) or 97) < 97 then return string.match(record, '\n(%S+) (%d+)$') end
end

local function is_edit(record)
  return string.find(record, '^[xyzXYZ]') ~= nil -- as records.EDITS
end

local function size_of(record)
  local _, outside = blob_of(record)
  return #record + (outside or 0)
end

local function entry_of(raw)
  if not raw then return nil end
  local ms, n = split(raw[1])
  local fields = raw[2]
  -- Lua's numbers are not exact past 2^53, and a binary search would never end.
  if not is_ours(fields) or n < 1 or math.max(ms, n) > 2 ^ 50 then error('a foreign entry, ' .. raw[1]) end
  return {id = raw[1], ms = ms, n = n, prev = fields[2], offset = tonumber(fields[4]) or 0, size = size_of(fields[6])}
end

local function first_entry(keys, from)
  return entry_of(redis.call('XRANGE', keys.stream, from, '+', 'COUNT', '1')[1])
end

local function last_entry(keys, to)
  return entry_of(redis.call('XREVRANGE', keys.stream, to, '-', 'COUNT', '1')[1])
end

-- Every number is a message's unless it has a note, so messages are counted without being read.
local function messages_between(keys, from, to)
  return to - from + 1 - redis.call('ZCOUNT', keys.notes, from, to)
end

-- The oldest entry from `first` on for which `holds` is true, or nil. `holds` must be true for all later ones too.
-- Usually the answer is `first` or the next. Otherwise this is a binary search over time, and then over one millisecond.
local function oldest_where(keys, head, first, holds)
  if not first or holds(first) then return first end
  local failed, found, high_ms, high_n = first, nil, head.ms, head.n
  local ms, n = first.ms, first.n + 1
  while failed.n < high_n and failed.ms <= high_ms do
    local entry = first_entry(keys, string.format('%d-%d', ms, n))
    if entry and not holds(entry) then
      failed = entry
    elseif ms > failed.ms then
      found, high_ms = entry, math.min(ms - 1, entry and split(entry.prev) or ms)
      high_n = entry and entry.n - 1 or high_n
    else
      found, high_ms, high_n = entry, ms, n - 1
    end
    if failed.ms < high_ms then
      ms, n = math.ceil((failed.ms + high_ms) / 2), 0
    else
      ms, n = failed.ms, math.ceil((failed.n + 1 + high_n) / 2)
    end
  end
  return found
end

-- The last number up to `n` that has no note, and so is a message's; but no less than `least`.
local function before_notes(keys, n, least)
  local high = n
  while least < high do
    local middle = math.floor((least + high) / 2)
    if messages_between(keys, middle + 1, n) == 0 then high = middle else least = middle + 1 end
  end
  return high
end

-- The number before the unbroken run of tombstones that ends at `n`, but no less than `least`.
-- Of the tombstones before a channel's first entry, only that run spares a reader a gap.
-- A long run is searched, not walked. That takes each note of a trimmed entry for a tombstone, so ask before trimming.
local function before_tombstones(keys, n, least)
  for at = n, least + 1, -1 do
    local id = string.match(redis.call('ZRANGEBYSCORE', keys.notes, at, at)[1] or '', '^(%S+) ')
    if not id then return at end
    if n - at >= LONG_RUN then
      local entry = last_entry(keys, id)
      return before_notes(keys, at, math.max(least, entry and entry.n or 0))
    end
  end
  return math.min(n, least)
end

-- After trimming: remove the notes up to the number `n`, and those that point at the edits among them.
local function forget_notes(keys, head, n)
  for _, note in ipairs(head.edit and redis.call('ZRANGEBYSCORE', keys.notes, 1, n) or {}) do
    local target = string.match(note, '>%d+-(%d+)$')
    if target then redis.call('ZREMRANGEBYSCORE', keys.notes, '-' .. target, '-' .. target) end
  end
  redis.call('ZREMRANGEBYSCORE', keys.notes, 1, n)
end

-- Entries from before this time are past keep_for.
local function cutoff_of(keep_for)
  return string.format('%d', keep_for > 0 and math.max(0, now - keep_for) or 0)
end

-- A channel's state: the last ID, when entry 1 was stored, the bytes ever stored, the largest record, the keep_for
-- that the keys expire by, the Redis that wrote the state, the old partition's `since` if the channel was imported,
-- a floor if there is one (see retention.lua), the number of the last message that was published with
-- store_messages off, that of the last edit, and where the entries are if the channel is asleep (see lua/asleep.lua).
-- Returns nil for a channel that was never used, or is forgotten. Raises `asleep` unless the caller takes sleepers.
local function load_head(keys, takes_sleepers)
  local text = redis.call('GET', keys.head)
  if text then
    local id, ms, n, born, total, largest, keep_for, server, rest =
      string.match(text, '^((%d+)%-(%d+)) (%d+) (%d+) (%d+) (%d+) (%S+)(.*)')
    local head = id and {id = id, ms = ms + 0, n = n + 0, born = born + 0, total = total + 0, largest = largest + 0,
                         keep_for = keep_for + 0, server = server, no_notes = false}
    if head and head.ms <= 2 ^ 50 and head.n <= 2 ^ 50 then
      if rest == '' then return head end
      local since, limits, floor, unstored, edit = string.match(rest, '^ ?(%d*) ?f?([%d/]*):?(%d*) ?u?(%d*) ?e?(%d*)')
      head.since, head.floor, head.floor_limits = tonumber(since), tonumber(floor), limits
      head.unstored, head.edit = tonumber(unstored), tonumber(edit)
      head.asleep = string.match(rest, ' z(%S+)$')
      if head.asleep and not takes_sleepers then error({err = 'asleep'}) end
      return head
    end
  end
  local last = last_entry(keys, '+') -- the state alone may have been evicted
  if not last then return nil end
  local first, edit = first_entry(keys, '-'), nil
  for _, note in ipairs(redis.call('ZRANGEBYSCORE', keys.notes, '-inf', -1)) do
    edit = math.max(edit or 0, tonumber(string.match(note, '^%S+ %d+-(%d+)')))
  end
  return {id = last.id, ms = last.ms, n = last.n, born = first.n > 1 and split(first.prev) or first.ms,
          total = last.offset + last.size, largest = 2 ^ 20, keep_for = -1, server = '-', edit = edit}
end

local function reason_of(failure)
  return type(failure) == 'table' and failure.err or tostring(failure)
end

-- Edges that get notices seldom look at a doorbell, so they are woken, unless notices will follow.
local function ring(bell, names, with_notices)
  if not with_notices then redis.pcall('SPUBLISH', bell, '') end
  local last = redis.call('XREVRANGE', bell, '+', '-', 'COUNT', '1')[1]
  return redis.call('XADD', bell, 'MAXLEN', '~', RINGS_KEPT, '*', 'p', last and last[1] or '0-0', 'c', names)
end

-- A partition's record names its primary, with a 0 or a 1. A primary gives IDs only in even milliseconds, or only in
-- odd ones, and the next primary takes the others. So two primaries that both answer cannot give out the same ID.
local function parity_of(primary, server)
  local name, parity = string.match(primary or '', '^(%S*) ([01])$')
  if not name then return 0 end
  return name == server and tonumber(parity) or 1 - parity
end

-- The head to append after, with the milliseconds that the new entries get.
local function advance(head, server, primary)
  local parity = parity_of(primary, server)
  local ms = now - (now + parity) % 2
  if not head then
    ms = now + (now + parity) % 2 -- the channel may have been seen empty at `now`
    return {id = '0-0', ms = ms, n = 0, born = ms, total = 0, largest = 0, keep_for = 0, server = server, no_notes = false}
  end
  if ms > head.ms then
    head.ms = ms
  else
    -- A later primary whose clock is behind must not give out an ID that was lost with an earlier one.
    if head.server ~= server then head.ms = head.ms + 1 + clock[2] % 1000 end
    head.ms = head.ms + (head.ms + parity) % 2
  end
  head.server = server
  return head
end

-- Returns the new ID, or nil and Redis's error. `outside` is the size of the record's blob, if it has one.
local function add(keys, head, record, outside)
  local id = redis.pcall('XADD', keys.stream, string.format('%d-%d', head.ms, head.n + 1),
                         'p', head.id, 'o', string.format('%d', head.total), 'r', record)
  if type(id) == 'table' then return nil, id.err end
  head.id, head.n, head.total = id, head.n + 1, head.total + #record + (outside or 0)
  if #record > head.largest then head.largest = #record end
  return id
end

-- A channel whose last entry is an erasure keeps nothing, not even its name, for longer than HEAD_GRACE.
local function save_head(keys, head, keep_for, erased)
  if erased and (keep_for == 0 or keep_for > HEAD_GRACE) then keep_for = HEAD_GRACE end
  local text = string.format('%s %d %d %d %d %s', head.id, head.born, head.total, head.largest, keep_for, head.server)
  if head.since then text = string.format('%s %d', text, head.since) end
  if head.floor then text = string.format('%s f%s:%d', text, head.floor_limits, head.floor) end
  if head.unstored then text = string.format('%s u%d', text, head.unstored) end
  if head.edit then text = string.format('%s e%d', text, head.edit) end
  if head.asleep then text = string.format('%s z%s', text, head.asleep) end
  if keep_for > 0 then
    local stored = split(head.id)
    local expiry = stored + keep_for
    redis.call('SET', keys.head, text, 'PXAT', string.format('%d', (erased and stored or math.max(expiry, now)) + HEAD_GRACE))
    expiry = string.format('%d', expiry)
    redis.call('PEXPIREAT', keys.stream, expiry)
    redis.call('PEXPIREAT', keys.notes, expiry)
  else
    redis.call('SET', keys.head, text)
    if head.keep_for ~= 0 then
      redis.call('PERSIST', keys.stream)
      redis.call('PERSIST', keys.notes)
    end
  end
end

local function is_erasure(record)
  return string.sub(record or '', 1, #ERASURE) == ERASURE
end

local function is_erased(keys, head)
  local last = head.largest <= #ERASURE and redis.pcall('XRANGE', keys.stream, head.id, head.id)[1]
  return last and is_erasure(last[2][6])
end
