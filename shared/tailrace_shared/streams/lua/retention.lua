-- Which entries a channel's rule shows to readers, and which Redis must keep besides: those of a burst, and those
-- that an earlier rule would have kept. Include channel.lua first.

local RETRACTIONS_KEPT = 1000 -- at least, beside keep_messages
local BURST_BYTES = 64 * 2 ^ 20
local TRIMMED_ENTRIES, TRIMMED_BYTES = 10000, 64 * 2 ^ 20 -- in one call, since Redis does nothing else meanwhile

-- Parses what `spelled` in retention/rule_sets.py writes. A retention is a list of rules, the present one first, in
-- which 0 is no limit. Its own `keep_for` is the longest of the rules'. Returns nil if the channel keeps everything.
local retentions = {}
local function retention_of(text)
  if text == '' or retentions[text] then return retentions[text] end
  local burst, held_before, rules = string.match(text, '^(%d+) (%d+)(.*)$')
  local retention, forever = {burst = burst + 0, held_before = held_before + 0, keep_for = 0}, false
  for limits, messages, bytes, keep_for in string.gmatch(rules, ' ((%d+)/(%d+))/(%d+)') do
    keep_for = keep_for + 0
    retention[#retention + 1] = {limits = limits, messages = messages + 0, bytes = bytes + 0,
                                 cutoff = keep_for > 0 and math.max(0, now - keep_for) or 0}
    if keep_for == 0 then forever = true elseif keep_for > retention.keep_for then retention.keep_for = keep_for end
  end
  if forever then retention.keep_for = 0 end
  retentions[text] = retention
  return retention
end

-- Whether an entry is within keep_messages and keep_bytes. Edits do not count as messages, nor do retractions until
-- there are very many of them. The newest message stays whatever its size. Entries below the head's floor were already
-- hidden when a retraction made room, and must not come back.
local function fits(keys, head, rule, entry)
  local count, span = rule.messages, head.n - entry.n + 1
  if head.floor and head.floor_limits == rule.limits and entry.n < head.floor then return false end
  if count > 0 and span > count then
    if head.no_notes then return false end
    if math.min(span, head.n - (head.edit or 0)) > count + 2 * math.max(count, RETRACTIONS_KEPT) then return false end
    if messages_between(keys, entry.n, head.n) > count then return false end
  end
  return rule.bytes == 0 or head.total - entry.offset <= rule.bytes or messages_between(keys, entry.n + 1, head.n) == 0
end

local function is_shown(keys, head, retention, entry)
  return not retention or entry.ms >= retention[1].cutoff and fits(keys, head, retention[1], entry)
end

local function is_kept(keys, head, retention, entry)
  for i = 1, #retention do
    local rule = retention[i]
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

-- The oldest entry that a subscriber with no position can get, or nil. History also shows those before it.
local function oldest_stored(keys, head, retention)
  if head.unstored == head.n then return nil end
  local first = oldest_shown(keys, head, retention)
  if not head.unstored then return first end
  return oldest_where(keys, head, first, function(entry) return entry.n > head.unstored end)
end

local function count_stored(keys, head, retention)
  local rule = retention and retention[1]
  if rule and head.no_notes and rule.bytes == 0 and not head.floor then -- the usual publish, spared a search
    local first = first_entry(keys, string.format('%d', rule.cutoff))
    return first and math.min(rule.messages, head.n - first.n + 1, head.n - (head.unstored or 0)) or 0
  end
  local first = oldest_stored(keys, head, retention)
  return first and messages_between(keys, first.n, head.n) or 0
end

-- The retention to trim and expire a channel by, or nil if nothing may go. A channel that was there before
-- `held_before` had no rule until then, and so kept everything.
local function binding(head, retention)
  if retention and head.born >= retention.held_before then return retention end
end

-- The usual case needs no search: only keep_messages binds, and every entry is a message, so Redis can count.
-- Returns how many entries were deleted, and whether those were all that had to go.
local function trim_by_count(keys, head, retention, first)
  local rule = retention[1]
  if not head.no_notes or #retention > 1 or rule.bytes > 0 or first.ms < rule.cutoff or first.n < (head.floor or 0) then
    return 0, false
  end
  local excess = head.n - first.n + 1 - rule.messages
  if excess <= 0 then return 0, true end
  if excess >= TRIMMED_ENTRIES or excess * head.largest >= TRIMMED_BYTES then return 0, false end
  local removed = redis.call('XTRIM', keys.stream, 'MAXLEN', rule.messages)
  return removed, removed == excess -- fewer if an import has left numbers without entries
end

-- Delete the entries from `first` up to the oldest that is needed, which is searched for from `from` on.
-- Returns how many were deleted, and whether it stopped early so as not to hold Redis up.
local function trim_by_search(keys, head, retention, first, from)
  local function is_needed(entry) return is_in_burst(head, retention, entry) or is_kept(keys, head, retention, entry) end
  local function is_too_far(entry)
    return entry.n - first.n >= TRIMMED_ENTRIES or entry.offset - first.offset >= TRIMMED_BYTES
  end
  local keep = oldest_where(keys, head, from, is_needed)
  if keep == first then return 0 end
  local stop = is_too_far(keep or {n = head.n, offset = head.total}) and oldest_where(keys, head, first, is_too_far)
  keep = stop or keep
  local noted = not head.no_notes and redis.call('EXISTS', keys.notes) == 1
  local forgotten = noted and (keep and before_tombstones(keys, keep.n - 1, 0) or head.n)
  local removed = redis.call('XTRIM', keys.stream, keep and 'MINID' or 'MAXLEN', keep and keep.id or 0)
  if removed > 0 and noted then forget_notes(keys, head, forgotten) end
  return removed, stop
end

-- Delete what no rule keeps and no burst needs. Returns how many entries were deleted, whether a surplus stays, and
-- whether another call could delete more of that surplus now.
local function trim(keys, head, retention)
  local count = retention[1].messages
  head.no_notes = count > 0 and head.n > count and redis.call('EXISTS', keys.notes) == 0 -- spares `fits` its counting
  local origin = {ms = head.born, n = 1, offset = 0} -- entry 1, known without reading it
  if is_kept(keys, head, retention, origin) then return 0, false end
  if is_in_burst(head, retention, origin) then return 0, true end
  local first = first_entry(keys, '-')
  if not first then return 0, false end

  local start = burst_start(retention)
  local young = retention.burst > 0 and (first.ms >= start and first or first_entry(keys, string.format('%d', start)))
  if young and not is_kept(keys, head, retention, young) then -- a burst has outrun the rule
    if young == first and is_in_burst(head, retention, first) then return 0, true end
    local removed, stopped = trim_by_search(keys, head, retention, first, young)
    return removed, true, stopped
  end

  local counted, finished = trim_by_count(keys, head, retention, first)
  if finished then return counted, false end
  if counted > 0 then first = first_entry(keys, '-') end
  local removed, stopped = trim_by_search(keys, head, retention, first, first)
  return counted + removed, stopped, stopped
end
