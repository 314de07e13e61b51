-- What the scripts that read share: one stretch of one channel, bounded by bytes, with retention applied by this clock.
-- ARGV begins with the bytes allowed for a channel and for the call.
--include lua/channel
--include lua/edits
--include lua/retention
--include lua/vouch
--include read/starts
--include read/pages
--include read/latest
--include read/sleeping

local PAGE_ENTRIES = 1000
local BLOB_SHARE = 16 -- a page may refer to this many times its bytes
local allowed, left = tonumber(ARGV[1]), tonumber(ARGV[2])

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
      if head.edit then record = as_edited(keys, head, raw[1], record) end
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

local function nth_newest(keys, head, count, first, last)
  local low, high = first.n, last.n - count + 1
  if messages_between(keys, high, last.n) == count then low = high end
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if messages_between(keys, middle, last.n) >= count then low = middle else high = middle - 1 end
  end
  return low == last.n and last or oldest_where(keys, head, first, function(entry) return entry.n >= low end)
end

-- Where a reader that is after number `n` goes on, given the range `from`: there, or past what the rule hides.
-- Returns the range's start, or nil if nothing is left; and the number after which tombstones are of use.
local function past_hidden(keys, head, retention, from, n)
  local rule = retention[1]
  if n < head.n and fits(keys, head, rule, {n = n + 1, offset = 0}) then return from, n end
  local first = first_entry(keys, from)
  local entry = oldest_where(keys, head, first, function(each)
    return is_in_burst(head, retention, each) or fits(keys, head, rule, each)
  end)
  if entry == first then return from, n end
  return entry and entry.id, entry and before_tombstones(keys, entry.n - 1, n)
end

local function read(keys, mode, id, count, retention)
  local head = load_head(keys, true)
  local ms, n = split(id)
  local since, stale = 0, false
  if n == 0 then
    since, stale = vouched_since(keys.meta)
  elseif not head then
    since = tonumber(redis.call('HGET', keys.meta, 'since'))
  end
  if not since then return 0 end
  stale = stale and 1 or 0
  if head and head.since and n == 0 then since = math.min(since, head.since) end
  if not head then return {'', now, since, '', 0, {}, {}, stale} end
  if head.asleep then return {facts_of(head), since, stale} end

  local from, to, bytes, start, older = nil, head.id, allowed, '', 0
  local entries, tombstones, last = {}, {}, nil
  if mode == 'latest' then
    if id ~= head.id then entries = latest_entries(keys, head, (id == '+' and oldest_stored or oldest_shown)(keys, head, retention)) end
    if entries[1] then start, left = position_before(entry_of(raw_entry(keys, entries[1]))), left - #entries[3] - #(entries[6] or '') - 100 end
    return {head.id, head.born, since, start, older, entries, tombstones, stale}
  elseif mode == 'label' then
    local entry, searched = first_labelled(keys, head, retention, id)
    left = left - searched
    if entry then mode, id, ms, n, start = 'after', entry.id, entry.ms, entry.n, entry.id else count = 0 end
  end
  if mode == 'after' then
    local cutoff = retention and retention[1].cutoff or 0
    if n == 0 then
      from = string.format('%d', math.max(cutoff, ms > head.born and math.min(ms, head.ms + 1) or 0))
    elseif id ~= head.id and ms <= head.ms then
      from = ms < cutoff and string.format('%d', cutoff) or '(' .. id
    end
    if from and retention then from, n = past_hidden(keys, head, retention, from, n) end
  elseif mode == 'since' then
    local entry = first_since(keys, head, retention, ms)
    if entry then from, n = entry.id, before_tombstones(keys, entry.n - 1, 0) end
  elseif count > 0 then
    local first = (mode == 'page' and oldest_shown or oldest_stored)(keys, head, retention)
    local newest = first and last_entry(keys, id == '+' and id or '(' .. id)
    local there = newest and newest.n >= first.n and messages_between(keys, first.n, newest.n) or 0
    if there > 0 and mode == 'page' and (head.edit or newest.n - first.n - there >= LONG_RUN) then
      local entry, used
      entries, entry, count, used = collect_back(keys, head, first, newest, math.min(count, there), allowed)
      start, older, n, last, left = position_before(entry), count < there and first.ms or 0, entry.n - 1, newest.id, left - used
    elseif there > 0 then
      count = mode == 'oldest' and math.max(1, there - count + 1) or math.min(count, there)
      local entry = nth_newest(keys, head, count, first, newest)
      while mode == 'page' and count > 1 and newest.offset + newest.size - entry.offset > allowed do
        count = math.floor(count / 2)
        entry = nth_newest(keys, head, count, entry, newest)
      end
      from, start, older, n = entry.id, position_before(entry), count < there and first.ms or 0, entry.n - 1
      if mode == 'page' then to, count, bytes = newest.id, newest.n - n, math.huge else count = PAGE_ENTRIES end
    elseif first and id ~= '+' then
      start = position_before(first)
    end
  end

  if from then entries, last = collect(keys, head, from, to, count, bytes) end
  local first_n = last and select(2, split(entries[1]))
  if last and first_n <= n then
    -- The position is lost or made up, so its number says nothing of what is hidden, or of where tombstones are.
    from = entries[1]
    if retention then from = past_hidden(keys, head, retention, from, first_n - 1) end
    if not from then
      entries, last = {}, nil
    elseif from ~= entries[1] then
      entries, last = collect(keys, head, from, to, count, bytes)
    end
    n = from and before_tombstones(keys, select(2, split(from)) - 1, n)
  end
  if last then
    local _, last_n = split(last)
    if last_n - n > #entries / 3 then tombstones = notes_through(keys, n, entries, not from) end
  end
  return {head.id, head.born, since, start, older, entries, tombstones, stale}
end
