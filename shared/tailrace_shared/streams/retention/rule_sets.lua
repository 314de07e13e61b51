#!lua flags=allow-oom
-- Record the writers' present rules, and remember the earlier ones until their undo period is over.
-- KEYS: the sweep's record.  ARGV: a writer's rules as one line, or '' to change none; the undo period in ms;
--   the digests by which a writer that recorded no rules may have known the same ones.
-- Returns the time, then for each set, oldest first: when it was first seen, when it was last replaced or 0, its line.
--include lua/clock

local own, wait = ARGV[1], tonumber(ARGV[2])
local before = redis.call('HGET', KEYS[1], 'sets') or ''

local sets, known = {}, own == ''
for seen, replaced, line in string.gmatch(before, '(%d+) (%d+) ([^\n]+)') do
  sets[#sets + 1], known = {tonumber(seen), tonumber(replaced), line}, known or line == own
end
if not known then
  -- Earlier releases left only a digest. If it matches none of ours, the earlier rules may have kept anything.
  local digest = #sets == 0 and redis.call('HGET', KEYS[1], 'rules')
  if digest and not string.find(ARGV[3], string.match(digest, '%S*'), 1, true) then sets[1] = {0, 0, '[["*"]]'} end
  sets[#sets + 1] = {now, 0, own}
end

local answer, lines = {now}, {}
for _, set in ipairs(sets) do
  if set[3] == own then set[2] = 0 elseif set[2] == 0 and own ~= '' then set[2] = now end
  if set[2] == 0 or math.max(0, now - set[2]) < wait then
    answer[#answer + 1], lines[#lines + 1] = set, string.format('%d %d %s', unpack(set))
  elseif redis.call('HGET', KEYS[1], 'retention') then
    redis.call('HSET', KEYS[1], 'retention', 1) -- backdates the last sweep, so that another is due
  end
end
local after = table.concat(lines, '\n')
if after ~= before then redis.call('HSET', KEYS[1], 'sets', after) end
return answer
