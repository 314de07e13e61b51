-- Whether a channel's stream may hold text that is no longer served. Include edits.lua first.

-- XDEL was used on the stream, and trimming has not gone far enough past that entry to free its node.
local function has_holes(stream)
  if redis.call('EXISTS', stream) == 0 then return false end
  local flat, info = redis.call('XINFO', 'STREAM', stream), {}
  for i = 1, #flat, 2 do info[flat[i]] = flat[i + 1] end
  if info['max-deleted-entry-id'] == '0-0' or not info['first-entry'] then return false end
  local function number(id) return tonumber(string.match(id, '%d+$')) end
  return number(info['first-entry'][1]) - number(info['max-deleted-entry-id']) < 1000 -- ten nodes, by default
end

local function needs_purge(keys)
  return has_holes(keys.stream) or redis.call('ZCOUNT', keys.notes, PURGING, UNPURGED) > 0
end
