#!lua flags=no-writes
-- Read channels' states as they are stored.
-- KEYS: the states.  Returns each, or '' if there is none.

local states = {}
for i, key in ipairs(KEYS) do
  local state = redis.pcall('GET', key)
  states[i] = type(state) == 'string' and state or ''
end
return states
