#!lua flags=no-writes
-- What an edge must have heard to be up to date at this moment.
-- KEYS: doorbells.  ARGV: none.
-- Returns the time, then each doorbell's last ring, or '' if the doorbell is missing or damaged.
--include lua/clock

local answers = {now}
for i, bell in ipairs(KEYS) do
  local last = redis.pcall('XREVRANGE', bell, '+', '-', 'COUNT', 1)[1]
  answers[i + 1] = last and last[1] or ''
end
return answers
