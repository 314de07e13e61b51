#!lua flags=no-writes
-- The newest entry of each channel that was rung for, if they are few and it is small and no blob.
-- KEYS: doorbells. The channels' keys cannot be known beforehand, but each is in its doorbell's slot.
-- ARGV: the bytes allowed for a record and for the call, the most channels, and the last rings seen, with spaces.
-- Returns the time, then pairs: a channel, and what read.lua would answer from the ID before that entry.
--include read/stretch

local most, asked = tonumber(ARGV[3]), {unpack(KEYS)}
for id in string.gmatch(ARGV[4], '%S+') do asked[#asked + 1] = id end

local stems, count = {}, 0
for _, bell in ipairs(redis.call('XREAD', 'COUNT', most + 1, 'STREAMS', unpack(asked)) or {}) do
  for _, raw in ipairs(bell[2]) do
    for name in string.gmatch(raw[2][4] or '', '[^\n]+') do
      stems[name], count = string.match(bell[1], '^(.*)bell$'), count + 1
      if count > most then return {now} end
    end
  end
end

local function newest(stem, name)
  -- As Keys.channel in keys.py.
  local keys = {meta = stem .. 'meta', head = stem .. 'h:' .. name, stream = stem .. 's:' .. name, notes = stem .. 'n:' .. name}
  local last = last_entry(keys, '+')
  if not last or last.size > allowed then return nil end
  local answer = read(keys, 'after', last.prev, 1)
  local head, entries, tombstones, evicted = answer[1], answer[6], answer[7], answer[8]
  if head == last.id and entries[1] == head and #tombstones == 0 and evicted == 0 and not blob_of(entries[3]) then
    return {name, answer}
  end
end

local answers = {now}
for name, stem in pairs(stems) do
  local done, answer = pcall(newest, stem, name) -- a failure is for the ordinary read to report
  if done and answer then answers[#answers + 1] = answer end
end
return answers
