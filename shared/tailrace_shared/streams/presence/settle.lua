#!lua flags=allow-oom
-- One bounded step of what falls due: reap a lease that has ended, or else settle rooms. Then list the changed rooms.
-- ARGV, after those of state.lua: the last list of changes that the caller has read, or -1 if it wants none;
--   and 1 if it has a webhook with `occupancy`.
-- Returns the epoch, the time, 1 while workers may be reporting after a fault, 1 if more is due, the number of the last
-- list returned, and the lists, or nil if the caller has missed some.
--include presence/state

local STEP, RING, LISTS_AT_ONCE, LOG_LENGTH = 500, 64, 8, 100000
local HOLD = 5500 -- ms for which a fall in the anonymous is not shown, since they may be on their way back
local WANTED = 24 * 3600 * 1000 -- ms for which the log is written after the last writer that asked for it

local function reap()
  local lease = redis.call('ZRANGEBYSCORE', LEASES, 0, now, 'LIMIT', 0, 1)[1]
  if not lease then return false end
  redis.call('HDEL', META, 'l' .. lease) -- so that its worker, if it wakes, starts again
  local changes = {}
  for i, share in ipairs(redis.call('ZRANGEBYSCORE', SHARES, lease, lease, 'LIMIT', 0, STEP)) do
    local channel, sender = string.match(share, '^%d+\n([^\n]*)\n(.*)$')
    changes[i] = {channel, sender, ''}
  end
  apply(lease, changes, 0, now)
  if #changes < STEP then rescore(LEASES, {GONE, lease}) end
  return true
end

-- The peaks are {count, end}, falling. The last has no end while it is the present count.
local function hold(anonymous, before)
  local peaks = {}
  for _, peak in ipairs(before) do
    local ends = math.min(peak[2] or math.huge, now + HOLD)
    if peak[1] > anonymous and ends > now then peaks[#peaks + 1] = {peak[1], ends} end
  end
  peaks[#peaks + 1] = {anonymous}
  return peaks
end

local function settle()
  local channels = redis.call('ZRANGEBYSCORE', DUE, 0, now, 'LIMIT', 0, STEP)
  if #channels == 0 then return false end
  local saved, deleted, dues = {}, {}, {}
  for i, packed in ipairs(call_with('HMGET', ROOMS, channels)) do
    local channel, room = channels[i], cmsgpack.unpack(packed)
    local peaks = hold(room[3], room[5])
    local occupied = math.min(room[2] + peaks[1][1], 1)
    if occupied ~= room[6] then
      meta.logged = meta.logged + 1 -- also if it is not written, so that a reader sees what it has missed
      if meta.wanted > now then
        redis.call('XADD', LOG, 'MAXLEN', '~', LOG_LENGTH, '0-' .. text(meta.logged), 'c', occupied .. channel)
      end
    end
    room[4], room[5], room[6] = peaks[1][1], peaks, occupied
    if occupied == 1 then push(saved, channel, cmsgpack.pack(room)) else deleted[#deleted + 1] = channel end
    push(dues, peaks[1][2] and text(peaks[1][2]) or GONE, channel)
  end
  call_with('HSET', ROOMS, saved)
  call_with('HDEL', ROOMS, deleted)
  rescore(DUE, dues)
  meta.rooms, meta.changes = meta.rooms - #deleted, meta.changes + 1
  redis.call('HSET', META, 'c' .. meta.changes % RING, table.concat(channels, '\n'))
  return #channels == STEP
end

if ARGV[4] == '1' then meta.wanted = now + WANTED end
local mending = meta.calm > now
local more = not mending and (reap() or settle())
save_meta()

local since, last, lists = tonumber(ARGV[3]), meta.changes, false
if since >= 0 and since <= last and last - since <= RING then
  local fields = {}
  last = math.min(last, since + LISTS_AT_ONCE)
  for n = since + 1, last do fields[#fields + 1] = 'c' .. n % RING end
  lists = call_with('HMGET', META, fields)
end
return {epoch, now, mending and 1 or 0, (more or last < meta.changes) and 1 or 0, last, lists}
