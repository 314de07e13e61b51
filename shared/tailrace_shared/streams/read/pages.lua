-- Parts of a read that edits and retractions make necessary. Include channel.lua and edits.lua first.

-- The ID before the number `n`, which has a note.
local function before_noted(keys, n)
  local id, before = string.match(redis.call('ZRANGEBYSCORE', keys.notes, n, n)[1], '^([%d-]+) ?([%d-]*)')
  local raw = before == '' and raw_entry(keys, id)
  return raw and raw[2][2] or before ~= '' and before or nil
end

-- The newest `count` messages from `first` to `last`, or as many as fit `bytes`. An entry's offset says nothing of an
-- edited body's size, so this reads backwards. Returns the entries as `collect` does, the oldest one, the number of
-- messages, and their bytes. A page shows only messages, so the other entries come without their records, and a long
-- run of them as one.
local function collect_back(keys, head, first, last, count, bytes)
  local found, kept, messages, used, to = {}, 0, 0, 0, last.id
  local step = math.max(1, math.min(count + 1, math.floor(2 ^ 20 / head.largest)))
  local function take(raw)
    local entry, record = entry_of(raw), raw[2][6]
    found[#found + 1], to, entry.record = entry, '(' .. entry.id, ''
    if is_edit(record) or string.find(record, '^[rd]') then return true end
    entry.record = as_edited(keys, head, entry.id, record)
    if messages > 0 and used + size_of(entry.record) > bytes then return false end
    kept, messages, used = #found, messages + 1, used + size_of(entry.record)
    return messages < count
  end
  local more = true
  while more do
    local chunk = redis.call('XREVRANGE', keys.stream, to, first.id, 'COUNT', step)
    for _, raw in ipairs(chunk) do more = more and take(raw) end
    more = more and #chunk == step
    if more and #found - kept >= LONG_RUN then
      local oldest = found[#found]
      local message = before_notes(keys, oldest.n, 0)
      local before = message < oldest.n and before_noted(keys, message + 1)
      if before then oldest.prev, to = before, before end
    end
  end
  local entries = {}
  for i = math.max(kept, 1), 1, -1 do
    local at = #entries
    entries[at + 1], entries[at + 2], entries[at + 3] = found[i].id, found[i].prev, found[i].record
  end
  return entries, found[math.max(kept, 1)], messages, used
end

-- The notes that lead from the number `n` through `entries`. A message that is edited all day leaves a tombstone for
-- each edit, so a long run of them is given as one. Those that end in a gap are of little use, and few are given.
-- `has_runs` says that an entry may stand for a run, whose own notes must then be left out.
local function notes_through(keys, n, entries, has_runs)
  local _, last_n = split(entries[#entries - 2])
  if not has_runs and last_n - n - #entries / 3 <= LONG_RUN then
    return redis.call('ZRANGEBYSCORE', keys.notes, n + 1, last_n)
  end
  local notes = {}
  for i = 1, #entries, 3 do
    local prev, _, next_n = entries[i + 1], split(entries[i])
    local to = math.min(next_n - 1, select(2, split(prev)) or next_n)
    local from = to - n > LONG_RUN and before_tombstones(keys, to, n) or to
    for _, note in ipairs(from > n and redis.call('ZRANGEBYSCORE', keys.notes, n + 1, from, 'LIMIT', 0, LONG_RUN) or {}) do
      notes[#notes + 1] = note
    end
    local before = from < to and before_noted(keys, from + 1)
    if before then notes[#notes + 1] = prev .. ' ' .. before end
    n = next_n
  end
  return notes
end
