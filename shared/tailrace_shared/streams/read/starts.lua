-- Finding where a subscriber starts by a time or an event ID. Include channel.lua and retention.lua first.

local SEARCHED_ENTRIES, SEARCHED_BYTES = 1000, 2 ^ 20 -- from the newest back, for an event ID

-- Whether a subscriber may be given an entry. Unlike history, it may be shown a burst.
local function is_offered(keys, head, retention, entry)
  if not retention then return true end
  return entry.ms >= retention[1].cutoff and (is_in_burst(head, retention, entry) or fits(keys, head, retention[1], entry))
end

-- The oldest entry on offer from the time `ms` on, or nil.
local function first_since(keys, head, retention, ms)
  local first = first_entry(keys, string.format('%d', math.max(ms, retention and retention[1].cutoff or 0)))
  return oldest_where(keys, head, first, function(entry) return is_offered(keys, head, retention, entry) end)
end

-- The oldest entry on offer whose labels end in `label`, or nil; and the bytes that were searched.
-- A publisher may reuse an event ID, and resuming after a later use would skip messages.
local function first_labelled(keys, head, retention, label)
  local to, count, bytes, found = '+', 0, 0, nil
  local step = math.max(1, math.min(100, math.floor(SEARCHED_BYTES / head.largest)))
  while count < SEARCHED_ENTRIES and bytes < SEARCHED_BYTES do
    local chunk = redis.call('XREVRANGE', keys.stream, to, '-', 'COUNT', math.min(step, SEARCHED_ENTRIES - count))
    if #chunk == 0 then break end
    for _, raw in ipairs(chunk) do
      local record = raw[2][6] or ''
      local last = (string.find(record, '\n', 1, true) or 1) - 1
      if last > #label and string.sub(record, last - #label + 1, last) == label then
        local entry = entry_of(raw)
        if not is_offered(keys, head, retention, entry) then return found, bytes + 100 * count end
        found = entry
      end
      count, bytes = count + 1, bytes + #record
    end
    to = '(' .. chunk[#chunk][1]
  end
  return found, bytes + 100 * count
end
