#!lua flags=allow-oom
-- Renew a worker's lease, and apply a batch of its changes. It runs on a full Redis, where members must still leave.
-- ARGV, after those of state.lua: the lease; the last batch that Redis confirmed; this batch's number; the lease's
--   length in ms; the growth allowed; the changes, in MessagePack; and leases to end.
-- Returns the places of the changes that were refused, or nil if Redis has lost some of what it confirmed.
--include presence/state

local SETTLE_AT = 350 -- ms into a second. Workers send at its start, so a connection that has moved is counted once.
local lease, confirmed, number = ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local last = tonumber(redis.call('HGET', META, 'l' .. lease)) or 0
if last < confirmed or last > number then
  save_meta()
  return false
end

local due = math.ceil((now - SETTLE_AT) / 1000) * 1000 + SETTLE_AT
local refused = apply(lease, cmsgpack.unpack(ARGV[8]), tonumber(ARGV[7]), due)
redis.call('ZADD', LEASES, text(now + ARGV[6]), lease)
for i = 9, #ARGV do redis.call('ZADD', LEASES, 'XX', 0, ARGV[i]) end
save_meta('l' .. lease, number)
return refused
