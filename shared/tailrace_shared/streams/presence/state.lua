-- The keys of presence, and the one way to change a member. All rooms share these keys, so a room that does not change
-- costs nothing, and one EXISTS shows that Redis has lost any of them. They then all start again, under a new epoch.
-- KEYS: as named below.  ARGV: this Redis's name, and the epoch that the caller knows or ''.
--   meta     hash: the fields that `meta` reads; `l<lease>`, its last batch; `c<n>`, a ring of lists of changed channels
--   rooms    hash: channel -> {number, senders, anonymous now, anonymous shown, peaks, occupied}
--   members  hash: channel LF sender -> {place in the list, {{lease, value}, ...}}. The sender '' is the anonymous.
--   lists    sorted set: place .. entry, scored by the room's number
--   shares   sorted set: lease LF channel LF sender, scored by the lease
--   leases, due   sorted sets: when each lease ends, and when each room is next settled
--   log      stream: `occupied` and `vacated`, numbered from 0-2
--include lua/clock

local META, ROOMS, MEMBERS, LISTS, SHARES, LEASES, DUE, LOG = unpack(KEYS)
local CALM, SILENCE = 4000, 5000 -- ms: for workers to report after a fault, and without a call that counts as one
local MOST_ROOMS = 250000 -- from which the anonymous open no more

local function text(number) return string.format('%.0f', number) end

local function call_with(command, key, arguments)
  if #arguments > 0 then return redis.call(command, key, unpack(arguments)) end
  return {}
end

local function push(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

-- Our ACL has no ZREM, so an element is removed by scoring it GONE.
local GONE = '-1'
local function rescore(key, scored)
  if #scored == 0 then return end
  call_with('ZADD', key, scored)
  redis.call('ZREMRANGEBYSCORE', key, GONE, GONE)
end

-- The element '' keeps an empty key in being.
if redis.call('EXISTS', unpack(KEYS)) < #KEYS then
  redis.call('UNLINK', unpack(KEYS))
  redis.call('HSET', META, 'epoch', clock[1] .. '.' .. clock[2], 'born', now, 'seen', now, 'server', ARGV[1])
  for _, key in ipairs({ROOMS, MEMBERS}) do redis.call('HSET', key, '', '') end
  for _, key in ipairs({LISTS, SHARES, LEASES, DUE}) do redis.call('ZADD', key, -2, '') end
  redis.call('XADD', LOG, '0-1', 'start', '')
end

local meta, NUMBERS = {}, {'born', 'seen', 'calm', 'serial', 'rooms', 'changes', 'logged', 'wanted'}
local stored = redis.call('HMGET', META, 'epoch', 'server', unpack(NUMBERS))
local epoch = stored[1]
for i, name in ipairs(NUMBERS) do meta[name] = tonumber(stored[i + 2]) or 0 end
meta.logged = math.max(meta.logged, 1)

-- After a fault nobody is told anything, and no lease ends, until the workers have had time to report.
if stored[2] ~= ARGV[1] or math.abs(now - meta.seen) > SILENCE then meta.calm = now + CALM end
if ARGV[2] ~= '' and ARGV[2] ~= epoch then meta.calm = math.max(meta.calm, meta.born + CALM) end
meta.seen, meta.calm = now, math.min(meta.calm, now + CALM)

local function save_meta(...)
  local fields = {'server', ARGV[1], ...}
  for _, name in ipairs(NUMBERS) do push(fields, name, text(meta[name])) end
  call_with('HSET', META, fields)
end

local function next_serial()
  meta.serial = meta.serial + 1
  return meta.serial
end

local function anonymous_of(holders)
  local sum = 0
  for _, holder in ipairs(holders) do sum = sum + tonumber(holder[2]) end
  return sum
end

local function entry_of(holders)
  for i = #holders, 1, -1 do
    if holders[i][2] ~= '-' then return holders[i][2] end
  end
end

-- Each change is {channel, sender, value}: what `lease` holds from now on, so a repeat changes nothing. A value is the
-- member's JSON, '-' if unlisted, a number for the anonymous, or '' for nobody. The Redis commands do not grow with them.
-- `growth` is 2, or 1 if the anonymous may open no room, or 0 if nobody may be added. Returns the places of those refused.
local function apply(lease, changes, growth, due)
  local names, channels, rooms, touched, refused = {}, {}, {}, {}, {}
  for i, change in ipairs(changes) do names[i], channels[i] = change[1] .. '\n' .. change[2], change[1] end
  local records = call_with('HMGET', MEMBERS, names)
  for i, room in ipairs(call_with('HMGET', ROOMS, channels)) do
    if room and not rooms[channels[i]] then rooms[channels[i]] = cmsgpack.unpack(room) end
  end

  local written, deleted, listed, shared = {}, {}, {}, {}
  for i, change in ipairs(changes) do
    local channel, sender, value = unpack(change)
    local room = rooms[channel]
    local place, before = 0, {}
    if records[i] then place, before = unpack(cmsgpack.unpack(records[i])) end
    local after, held = {}, ''
    for _, holder in ipairs(before) do
      if holder[1] == lease then held = holder[2] else after[#after + 1] = holder end
    end
    if value ~= '' then after[#after + 1] = {lease, value} end

    local may_open = sender ~= '' or (growth == 2 and meta.rooms < MOST_ROOMS)
    if value == '' then push(shared, GONE, lease .. '\n' .. names[i]) end
    if value ~= held and not records[i] and (growth == 0 or not (room or may_open)) then
      refused[#refused + 1] = i - 1
    elseif value ~= held then
      if not room then
        room, meta.rooms = {next_serial(), 0, 0, 0, {}, 0}, meta.rooms + 1
        rooms[channel] = room
      end
      if sender == '' then
        room[3] = anonymous_of(after)
      else
        room[2] = room[2] + math.min(#after, 1) - math.min(#before, 1)
        local old, new = entry_of(before), entry_of(after)
        if old and old ~= new then push(listed, GONE, string.format('%015.0f', place) .. old) end
        if not old then place = next_serial() end
        if new and old ~= new then push(listed, text(room[1]), string.format('%015.0f', place) .. new) end
      end
      if held == '' then push(shared, lease, lease .. '\n' .. names[i]) end
      if #after > 0 then push(written, names[i], cmsgpack.pack({place, after})) else deleted[#deleted + 1] = names[i] end
      touched[channel] = room
    end
  end

  local saved, dues = {}, {'LT'}
  for channel, room in pairs(touched) do
    push(saved, channel, cmsgpack.pack(room))
    push(dues, text(due), channel)
  end
  call_with('HSET', MEMBERS, written)
  call_with('HDEL', MEMBERS, deleted)
  call_with('HSET', ROOMS, saved)
  rescore(LISTS, listed)
  rescore(SHARES, shared)
  if #saved > 0 then call_with('ZADD', DUE, dues) end
  return refused
end
