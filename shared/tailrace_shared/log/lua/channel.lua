-- What the scripts share: a channel's keys, its head record, and the steps of an append.

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local HEAD_GRACE = 25 * 3600 * 1000 -- as HEAD_GRACE_MS in chain.py
local RETRACTIONS_KEPT = 1000 -- at least, beside keep_messages
local WALKED_AT_ONCE = 20000 -- entries, when trimming by bytes
local RINGS_KEPT = 1000 -- an edge that falls further behind rereads its channels

local function channel_keys(at)
  return {meta = KEYS[at], bell = KEYS[at + 1], head = KEYS[at + 2], stream = KEYS[at + 3], notes = KEYS[at + 4]}
end

local function split(id)
  local ms, n = string.match(id, '^(%d+)-(%d+)$')
  return tonumber(ms), tonumber(n)
end

-- An entry's fields are p (the ID before it), o (the bytes stored before it) and r (its record).
local function is_ours(fields)
  return fields[1] == 'p' and fields[3] == 'o' and fields[5] == 'r'
end

-- For a record whose body is outside Redis: the blob's name and size. Their kinds are in upper case.
local function blob_of(record)
  if (string.byte(record) or 97) < 97 then return string.match(record, '\n(%S+) (%d+)$') end
end

local function size_of(record)
  local _, outside = blob_of(record)
  return #record + (outside or 0)
end

local function entry_of(raw)
  if not raw then return nil end
  local ms, n = split(raw[1])
  local fields = raw[2]
  -- Past 2^53 Lua's numbers stop counting, and a search by halves would never end.
  if not is_ours(fields) or n < 1 or math.max(ms, n) > 2 ^ 50 then error('a foreign entry, ' .. raw[1]) end
  return {id = raw[1], ms = ms, n = n, prev = fields[2], offset = tonumber(fields[4]) or 0, size = size_of(fields[6])}
end

local function first_entry(keys, from)
  return entry_of(redis.call('XRANGE', keys.stream, from, '+', 'COUNT', 1)[1])
end

local function last_entry(keys, to)
  return entry_of(redis.call('XREVRANGE', keys.stream, to, '-', 'COUNT', 1)[1])
end

-- Every number is a message's unless it has a note, so messages are counted without being read.
local function messages_between(keys, from, to)
  return to - from + 1 - redis.call('ZCOUNT', keys.notes, from, to)
end

-- The entry numbered n, found by halving the time between two entries.
local function locate(keys, n, first, last)
  if n <= first.n then return first end
  local found, low, high = last, first.ms, last.ms
  while found.n > n and low <= high do
    local middle = math.floor((low + high) / 2)
    local entry = first_entry(keys, string.format('%d-%d', middle, n))
    if entry.n >= n then found, high = entry, middle - 1 else low = math.max(middle + 1, entry.ms) end
  end
  return found
end

local function nth_newest(keys, count, first, last)
  local low, high = first.n, last.n - count + 1
  if messages_between(keys, high, last.n) == count then low = high end
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if messages_between(keys, middle, last.n) >= count then low = middle else high = middle - 1 end
  end
  return locate(keys, low, first, last)
end

-- Entries from before this time are past keep_for.
local function cutoff_of(keep_for)
  return string.format('%d', keep_for > 0 and math.max(0, now - keep_for) or 0)
end

-- The head: the last ID, when entry 1 was stored, the bytes ever stored, the largest record, the keep_for
-- that the keys expire by, the Redis that wrote it and, if it was imported, its old partition's `since`.
-- Nil for a channel that was never used, or is forgotten.
local function load_head(keys)
  local text = redis.call('GET', keys.head)
  if text then
    local id, born, total, largest, keep_for, server, since =
      string.match(text, '^(%d+-%d+) (%d+) (%d+) (%d+) (%d+) (%S+) ?(%d*)')
    local ms, n = split(id or '')
    if id and math.max(ms, n) <= 2 ^ 50 then
      return {id = id, ms = ms, n = n, born = tonumber(born), total = tonumber(total), largest = tonumber(largest),
              keep_for = tonumber(keep_for), server = server, since = tonumber(since)}
    end
  end
  local last = last_entry(keys, '+') -- the head alone may have been evicted
  if not last then return nil end
  local first = first_entry(keys, '-')
  return {id = last.id, ms = last.ms, n = last.n, born = first.n > 1 and split(first.prev) or first.ms,
          total = last.offset + last.size, largest = 2 ^ 20, keep_for = -1, server = '-'}
end

local function reason_of(failure)
  return type(failure) == 'table' and failure.err or tostring(failure)
end

-- Keys that Redis has evicted may have been any channel's.
local function evictions()
  return string.match(redis.call('INFO', 'stats'), 'evicted_keys:(%d+)') or '0'
end

local function ring(bell, names)
  local last = redis.call('XREVRANGE', bell, '+', '-', 'COUNT', 1)[1]
  return redis.call('XADD', bell, 'MAXLEN', '~', RINGS_KEPT, '*', 'p', last and last[1] or '0-0', 'c', names)
end

-- The head to append after, with the milliseconds that the new entries get.
local function advance(head, server)
  if not head then
    return {id = '0-0', ms = now, n = 0, born = now, total = 0, largest = 0, keep_for = 0, server = server}
  end
  if now > head.ms then
    head.ms = now
  elseif head.server ~= server then
    -- A new primary whose clock is behind must not give out an ID that was lost with the old one.
    head.ms = head.ms + 1 + clock[2] % 1000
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

local function save_head(keys, head, keep_for)
  local text = string.format('%s %d %d %d %d %s', head.id, head.born, head.total, head.largest, keep_for, head.server)
  if head.since then text = string.format('%s %d', text, head.since) end
  if keep_for > 0 then
    local expiry = split(head.id) + keep_for
    redis.call('SET', keys.head, text, 'PXAT', string.format('%d', math.max(expiry, now) + HEAD_GRACE))
    redis.call('PEXPIREAT', keys.stream, string.format('%d', expiry))
    redis.call('PEXPIREAT', keys.notes, string.format('%d', expiry))
  else
    redis.call('SET', keys.head, text)
    if head.keep_for ~= 0 then
      redis.call('PERSIST', keys.stream)
      redis.call('PERSIST', keys.notes)
    end
  end
end

-- Retractions are not messages, so they push none out until there are very many of them.
local function trim_to(keys, head, count)
  if redis.call('EXISTS', keys.notes) == 0 then return redis.call('XTRIM', keys.stream, 'MAXLEN', count) end
  local removed = redis.call('XTRIM', keys.stream, 'MAXLEN', count + math.max(count, RETRACTIONS_KEPT))
  local first = first_entry(keys, '-')
  if first and messages_between(keys, first.n, head.n) > count then
    removed = removed + redis.call('XTRIM', keys.stream, 'MINID', nth_newest(keys, count, first, last_entry(keys, '+')).id)
  end
  return removed
end

-- The entry numbered `newest` stays whatever its size. Each entry is walked over once, just before it goes.
local function trim_to_bytes(keys, head, bytes, newest)
  local from, step, walked, most, keep = '-', 2, 0, math.max(2, math.floor(2 ^ 20 / head.largest)), nil
  repeat
    local chunk = redis.call('XRANGE', keys.stream, from, '+', 'COUNT', math.min(step, most))
    for _, raw in ipairs(chunk) do
      keep = entry_of(raw)
      if head.total - keep.offset <= bytes or keep.n == newest then
        return redis.call('XTRIM', keys.stream, 'MINID', keep.id)
      end
    end
    if not keep then return 0 end
    from, step, walked = '(' .. keep.id, step * 2, walked + #chunk
  until #chunk == 0 or walked >= WALKED_AT_ONCE
  return redis.call('XTRIM', keys.stream, 'MINID', keep.id), walked >= WALKED_AT_ONCE
end

-- Apply retention. In a rule, 0 is no limit. Returns true if it stopped early, so as not to hold Redis.
-- `newest` is the number of the newest message, if that may not be the last entry.
local function trim(keys, head, rule, newest)
  local removed = 0
  if rule.messages > 0 and head.n > rule.messages then removed = trim_to(keys, head, rule.messages) end
  if rule.keep_for > 0 and head.born < now - rule.keep_for then
    removed = removed + redis.call('XTRIM', keys.stream, 'MINID', cutoff_of(rule.keep_for))
  end
  local unfinished
  if rule.bytes > 0 and head.total > rule.bytes then
    local more
    more, unfinished = trim_to_bytes(keys, head, rule.bytes, newest)
    removed = removed + more
  end
  if removed > 0 and redis.call('EXISTS', keys.notes) == 1 then
    -- Tombstones that lead up to the first entry still spare a reader a gap.
    local first = first_entry(keys, '-')
    local n = first and first.n - 1 or head.n
    while first and string.find(redis.call('ZRANGEBYSCORE', keys.notes, n, n)[1] or '', ' ') do n = n - 1 end
    redis.call('ZREMRANGEBYSCORE', keys.notes, '-inf', n)
  end
  return unfinished
end

local function rule_at(at)
  return {messages = tonumber(ARGV[at]), keep_for = tonumber(ARGV[at + 1]), bytes = tonumber(ARGV[at + 2])}
end
