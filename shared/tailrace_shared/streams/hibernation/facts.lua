-- What choose.lua and commit.lua must agree on. Include clock.lua first.

-- The state, the first entry as Redis gives it, and the count of notes; or nil if there is no stream.
-- That is all that can change in an awake channel: an entry moves the head, and trimming the first entry.
-- The purge's mark is not counted among the notes, since a purge changes nothing that an object holds.
local function facts_of(keys)
  local state, raw = redis.call('GET', keys.head), redis.call('XRANGE', keys.stream, '-', '+', 'COUNT', '1')[1]
  if not (state and raw) then return nil end
  if redis.call('EXISTS', keys.notes) == 0 then return state, raw, 0 end
  local notes = redis.call('ZCOUNT', keys.notes, '-inf', '-1') + redis.call('ZCOUNT', keys.notes, '1', '+inf')
  return state, raw, notes
end

-- Whether no edge has marked the channel as subscribed for `quiet` ms.
local function is_unwatched(mark, quiet)
  return now - (tonumber(redis.call('GET', mark)) or 0) >= quiet
end
