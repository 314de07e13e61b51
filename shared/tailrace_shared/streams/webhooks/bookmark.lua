#!lua flags=allow-oom
-- Read or change a webhook's bookmark, after mending it from the caller's copy if Redis has lost that version.
-- KEYS: the webhook's record, which also holds its lease.
-- ARGV: this Redis's name; the caller's copy: version (0 if it has none), cursor, end, nonce; then 'look', 'move' or
--   'save'; a writer's name; and the new cursor, end, nonce and error. A cursor given to 'look' starts a new webhook.
-- Returns {} if there is no bookmark. Otherwise 1 if it was changed as asked, and its version, cursor, end, nonce and error.
--include lua/clock

local record, server, known, action, writer = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[6], ARGV[7]
local stored = redis.call('HMGET', record, 'version', 'server', 'kept', 'resumed', 'holder')
local version, kept, resumed = tonumber(stored[1]) or 0, tonumber(stored[3]) or 0, tonumber(stored[4]) or 0

local function write(cursor, last, nonce, failure)
  version = version + 1
  redis.call('HSET', record, 'version', version, 'cursor', cursor, 'end', last, 'nonce', nonce, 'error', failure)
end

-- After a flush, a restart or a failover, versions jump from `kept` to `resumed`. One in between has been lost.
if version == 0 or stored[2] ~= server then
  local is_new = version == 0
  if is_new and known == 0 and ARGV[8] == '' then return {} end
  kept, resumed = version, math.max(version, now) + 1
  version = resumed
  redis.call('HSET', record, 'version', version, 'server', server, 'kept', kept, 'resumed', resumed)
  if is_new then write(known == 0 and ARGV[8] or ARGV[3], '', '', '') end
end
local is_current = known == version

-- From the lost cursor, the firehose tells the receiver of whatever else was lost.
if (kept < known and known < resumed) or known > version then
  version = math.max(version, known)
  redis.call('HSET', record, 'kept', known)
  write(ARGV[3], ARGV[4], ARGV[5], '')
end

if action == 'move' then -- no writer's older copy may undo it
  version = math.max(version, now)
  redis.call('HSET', record, 'kept', resumed)
end
local changed = action == 'move' or (action == 'save' and is_current and stored[5] == writer)
if changed then write(ARGV[8], ARGV[9], ARGV[10], ARGV[11]) end
return {changed and 1 or 0, version, unpack(redis.call('HMGET', record, 'cursor', 'end', 'nonce', 'error'))}
