#!lua flags=allow-oom
-- Record which rooms a webhook's receiver knows to be occupied. No channel's name has a '*'.
-- KEYS: the job's record, with its lease; a hash of those rooms, `*version` and `*place`.
-- ARGV: the writer's name; the version to change, or -1 to start afresh; the new version, or 0 if more calls follow;
--   the place in the log; then channels, each with 1 if it is occupied.
-- Returns 1 if it was recorded.

local record, told = KEYS[1], KEYS[2]
if redis.call('HGET', record, 'holder') ~= ARGV[1] then return 0 end
if ARGV[2] == '-1' then
  redis.call('UNLINK', told)
elseif redis.call('HGET', told, '*version') ~= ARGV[2] then
  return 0
end
local fields, vacated = {'*version', ARGV[3], '*place', ARGV[4]}, {}
for i = 5, #ARGV, 2 do
  if ARGV[i + 1] == '1' then
    fields[#fields + 1] = ARGV[i]
    fields[#fields + 1] = ''
  else
    vacated[#vacated + 1] = ARGV[i]
  end
end
redis.call('HSET', told, unpack(fields))
redis.call('HDEL', record, 'error')
if #vacated > 0 then redis.call('HDEL', told, unpack(vacated)) end
return 1
