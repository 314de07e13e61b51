#!lua flags=no-writes
-- Find the channels whose state Redis has evicted.
-- KEYS: channels' states.  Returns for each 1 if it is missing, or else 0.

local answers = {}
for i, state in ipairs(KEYS) do answers[i] = 1 - redis.call('EXISTS', state) end
return answers
