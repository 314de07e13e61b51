-- The field of a sleeping channel's state, and its partition's list of retired objects. Include channel.lua first.

-- `head.asleep` in pieces, as model/asleep.py has it. `first` is like an entry, without `prev` and `size`.
local function sleep_of(head)
  local object, size, front, messages, id, offset = string.match(head.asleep, '^([^,]+),(%d+),(%d+),(%d+),([%d-]+),(%d+)$')
  local ms, n = split(id)
  return {object = object, size = size + 0, front = front + 0, messages = messages + 0,
          first = {id = id, ms = ms, n = n, offset = offset + 0}}
end

-- The list's key is as in keys.py.
local function retired_of(keys)
  return (string.gsub(keys.meta, 'meta$', 'retired'))
end

-- Start an object's grace. Call this before the state stops naming the object.
local function retire(keys, name, object)
  redis.call('HSET', retired_of(keys), object, string.format('%d %s', now, name))
end
