-- What bars a client's post or edit: a ban of its sender, or a lock on its channel. Include clock.lua first.

-- As `matches` in model/names.py.
local function matches(pattern, name)
  local first, middle, last = string.match(pattern, '^([^*]*)(.*%*)([^*]*)$')
  if not first then return pattern == name end
  local at, stop = #first + 1, #name - #last
  if stop < #first or string.sub(name, 1, #first) ~= first or string.sub(name, stop + 1) ~= last then return false end
  for piece in string.gmatch(middle, '[^*]+') do
    local _, to = string.find(name, piece, at, true)
    if not to or to > stop then return false end
    at = to + 1
  end
  return true
end

-- Returns 'banned ' and the ban, 'locked', or nil. The keys are beside the partition's record, as in keys.py.
local function bar_of(meta, name, sender)
  local stem = string.sub(meta, 1, -5)
  local text = sender ~= '' and redis.call('HGET', stem .. 'bans', sender)
  local ban = text and cjson.decode(text)
  if ban and now < (tonumber(ban['until']) or math.huge) and matches(ban.match, name) then return 'banned ' .. text end
  return redis.call('HGET', stem .. 'locks', name) and 'locked' or nil
end

-- For append.lua. `posts` has a line for each client's message: its place in the call, from 1, and its sender.
-- A barred message loses its record, like one with no room, so a repeat of it still gets its first answer.
-- Returns the answers for those that are barred, by their places.
local function bar_posts(channels, posts)
  local bars, index, before = {}, 1, 0
  for place, sender in string.gmatch(posts, '\n(%d+) ([^\n]*)') do
    place = tonumber(place)
    while place > before + channels[index].count do index, before = index + 1, before + channels[index].count end
    local channel = channels[index]
    local _, bar = pcall(bar_of, channel.meta, channel.name, sender)
    if bar then bars[place], ARGV[channel.from + place - before - 1] = '!' .. (bar.err or bar), '' end
  end
  return bars
end
