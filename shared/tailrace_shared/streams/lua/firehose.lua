-- A firehose: a chained stream of references to entries. Each partition has one, but a group writes only to its first
-- partition's, so that a call for many channels adds one reference. Include channel.lua first.
-- A reference's fields are p (the ID before it), s (the Redis that wrote it) and r: a line for each run of entries
-- from one millisecond, `<last ID> <count> <bytes> <channel>`. Its own ID counts entries, from 1 at the stream's start.

local RUNS_A_REFERENCE = 100
local firehoses = {} -- those that this call has opened

-- The head of a firehose, or nil if there is none. Raises if the key holds something else.
local function firehose_head(key)
  local last = redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1)[1]
  if not last then return nil end
  local ms, n = split(last[1])
  local fields = last[2]
  if fields[3] ~= 's' or fields[5] ~= 'r' or n < 1 or math.max(ms, n) > 2 ^ 50 then error('a foreign entry in ' .. key) end
  return {id = last[1], ms = ms, n = n, server = fields[4]}
end

-- The head to add after, with the milliseconds that the new references get.
local function advance_firehose(head, key, server)
  server = server or string.match(redis.call('INFO', 'server'), '\nrun_id:(%w%w%w%w%w%w)') or '-'
  local primary = redis.pcall('HGET', string.sub(key, 1, -#'firehose' - 1) .. 'meta', 'primary')
  head = advance(head, server, type(primary) == 'string' and primary)
  if head.n == 0 then head.id, head.n = string.format('%d-1', head.ms), 1 end
  return head
end

-- Call this before storing an entry, so that a damaged firehose refuses it. `server` spares a command.
local function firehose_of(key, server)
  local firehose = firehoses[key]
  if not firehose then
    firehose = {key = key, head = advance_firehose(firehose_head(key), key, server), runs = {}, ends = {}}
    firehoses[key] = firehose
  end
  return firehose
end

-- Note that `count` entries were stored, up to the ID `last`.
local function refer(firehose, name, last, count, bytes)
  local at = #firehose.runs
  firehose.runs[at + 1] = string.format('%s %d %d %s', last, count, bytes, name)
  firehose.ends[at + 1] = (firehose.ends[at] or firehose.head.n) + count
end

-- Call this once, whatever else has failed: errors roll nothing back.
local function write_references()
  for _, firehose in pairs(firehoses) do
    local head, runs = firehose.head, firehose.runs
    for from = 1, #runs, RUNS_A_REFERENCE do
      local to = math.min(#runs, from + RUNS_A_REFERENCE - 1)
      local id, lines = string.format('%d-%d', head.ms, firehose.ends[to]), table.concat(runs, '\n', from, to)
      if type(redis.pcall('XADD', firehose.key, id, 'p', head.id, 's', head.server, 'r', lines)) == 'table' then
        -- Someone has added a later ID and deleted it. Readers that are behind get a gap, and miss nothing new.
        redis.call('UNLINK', firehose.key)
        redis.call('XADD', firehose.key, id, 'p', head.id, 's', head.server, 'r', lines)
      end
      head.id = id
    end
  end
end
