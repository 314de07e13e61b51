-- Which entries a channel's rule shows to readers, and which Redis must keep besides: those of a burst, and those
-- that an earlier rule would have kept. It follows channel.lua.

local RETRACTIONS_KEPT = 1000 -- at least, beside keep_messages
local BURST_BYTES = 64 * 2 ^ 20
local TRIMMED_ENTRIES, TRIMMED_BYTES = 10000, 64 * 2 ^ 20 -- in one call, since Redis does nothing else meanwhile

-- `text` is from `spelled` in retention.py. The result lists the rules, the present one first; in them, 0 is no
-- limit. Its `keep_for` is the longest of theirs. Nil if the channel keeps everything.
local retentions = {}
local function retention_of(text)
  if text == '' or retentions[text] then return retentions[text] end
  local burst, held_before, rules = string.match(text, '^(%d+) (%d+)(.*)$')
  local retention, forever = {burst = tonumber(burst), held_before = tonumber(held_before), keep_for = 0}, false
  for limits, messages, bytes, keep_for in string.gmatch(rules, ' ((%d+)/(%d+))/(%d+)') do
    keep_for = tonumber(keep_for)
    retention[#retention + 1] = {limits = limits, messages = tonumber(messages), bytes = tonumber(bytes),
                                 cutoff = keep_for > 0 and math.max(0, now - keep_for) or 0}
    retention.keep_for, forever = math.max(retention.keep_for, keep_for), forever or keep_for == 0
  end
  if forever then retention.keep_for = 0 end
  retentions[text] = retention
  return retention
end

-- By keep_messages and keep_bytes. Retractions are not messages, so they push none out until there are very many
-- of them, and the newest message stays whatever its size. Below a head's floor are the entries that these limits
-- had already hidden when a retraction made room: they do not come back.
local function fits(keys, head, rule, entry)
  local count, span = rule.messages, head.n - entry.n + 1
  if head.floor and head.floor_limits == rule.limits and entry.n < head.floor then return false end
  if count > 0 and span > count then
    if span > count + 2 * math.max(count, RETRACTIONS_KEPT) then return false end
    if messages_between(keys, entry.n, head.n) > count then return false end
  end
  return rule.bytes == 0 or head.total - entry.offset <= rule.bytes or messages_between(keys, entry.n + 1, head.n) == 0
end

local function is_kept(keys, head, retention, entry)
  for _, rule in ipairs(retention) do
    if entry.ms >= rule.cutoff and fits(keys, head, rule, entry) then return true end
  end
  return false
end

-- A burst outlasts keep_messages and keep_bytes, but not keep_for.
local function burst_start(retention)
  return retention.burst > 0 and math.max(now - retention.burst, retention[1].cutoff) or math.huge
end

local function is_in_burst(head, retention, entry)
  return entry.ms >= burst_start(retention) and head.total - entry.offset <= BURST_BYTES
end

-- The oldest entry that the present rule shows, or nil.
local function oldest_shown(keys, head, retention)
  if not retention then return first_entry(keys, '-') end
  local first = first_entry(keys, string.format('%d', retention[1].cutoff))
  return oldest_where(keys, head, first, function(entry) return fits(keys, head, retention[1], entry) end)
end

-- The retention to trim and expire a channel by, or nil if nothing may go. A channel that was there before
-- `held_before` had no rule until then, and so kept everything.
local function binding(head, retention)
  if retention and head.born >= retention.held_before then return retention end
end

-- Delete what no rule keeps and no burst needs. Returns how many entries went, whether a surplus stays, and whether
-- another call could delete more of it now.
local function trim(keys, head, retention)
  if is_kept(keys, head, retention, {ms = head.born, n = 1, offset = 0}) then return 0, false end
  local first = first_entry(keys, '-')
  if not first then return 0, false end
  local function is_needed(entry) return is_in_burst(head, retention, entry) or is_kept(keys, head, retention, entry) end
  local function is_too_far(entry)
    return entry.n - first.n >= TRIMMED_ENTRIES or entry.offset - first.offset >= TRIMMED_BYTES
  end
  -- In a burst, starting at its first entry spares most appends a search.
  local young = retention.burst > 0 and (first.ms >= burst_start(retention) and first or
                                         first_entry(keys, string.format('%d', burst_start(retention))))
  local surplus = young and not is_kept(keys, head, retention, young)
  local keep = oldest_where(keys, head, surplus and young or first, is_needed)
  if keep == first then return 0, surplus end
  local stop = is_too_far(keep or {n = head.n, offset = head.total}) and oldest_where(keys, head, first, is_too_far)
  keep = stop or keep
  local removed = redis.call('XTRIM', keys.stream, keep and 'MINID' or 'MAXLEN', keep and keep.id or 0)
  if removed > 0 and redis.call('EXISTS', keys.notes) == 1 then
    redis.call('ZREMRANGEBYSCORE', keys.notes, '-inf', keep and before_tombstones(keys, keep.n - 1, 0) or head.n)
  end
  return removed, surplus or stop, stop
end
