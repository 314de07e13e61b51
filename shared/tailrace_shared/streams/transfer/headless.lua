#!lua flags=no-writes
-- KEYS: heads.  Returns for each 1 if it is missing, or else 0.

local answers = {}
for i, head in ipairs(KEYS) do answers[i] = 1 - redis.call('EXISTS', head) end
return answers
