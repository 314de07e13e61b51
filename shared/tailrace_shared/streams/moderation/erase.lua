#!lua flags=allow-oom
-- Delete a channel's entries. Its state stays for HEAD_GRACE, and one entry tells subscribers.
-- KEYS: the channel's five, its copy (see purge.lua), the call's idempotency key, the three of a wake (see wake.lua),
--   the list of retired objects, and the keys of the firehose.
-- ARGV: this Redis's name, the channel's name, its retention, the ms for which to remember the key, 1 to add the entry
--   even to an empty channel, the text for subscribers, its firehose's key or ''.
-- Returns 1.
--include lua/channel
--include lua/asleep
--include lua/retention
--include lua/firehose

-- A repeat must not erase what was published since. The write gives WAIT something to wait for.
if redis.call('SET', KEYS[7], 'erased', 'PX', ARGV[4], 'GET') then return 1 end

local function erase(keys, retention)
  local head = load_head(keys, true)
  if ARGV[5] ~= '1' and (not head or is_erased(keys, head)) then return end
  local firehose = ARGV[7] ~= '' and firehose_of(ARGV[7], ARGV[1])
  ring(keys.bell, ARGV[2])
  if head and head.asleep then
    retire(keys, ARGV[2], string.match(head.asleep, '^[^,]*')) -- even if the rest of the field is damaged
    redis.call('UNLINK', KEYS[8], KEYS[9], KEYS[10])
    head.asleep = nil
  end
  redis.call('UNLINK', keys.stream, keys.notes, KEYS[6])
  head = advance(head, ARGV[1], redis.call('HGET', keys.meta, 'primary'))
  local id = assert(add(keys, head, ERASURE .. ARGV[6]))
  if firehose then refer(firehose, ARGV[2], id, 1, #ERASURE) end
  head.floor, head.unstored, head.edit = nil, nil, nil
  head.largest = #ERASURE -- `is_erased` goes by that size, and a text is short
  redis.call('ZADD', keys.notes, head.n, id)
  save_head(keys, head, retention and retention.keep_for or 0, true)
end

local done, failure = pcall(erase, channel_keys(1), retention_of(ARGV[3]))
write_references()
if done then return 1 end
redis.call('UNLINK', KEYS[7]) -- or a retry would be told that the channel is erased
return redis.error_reply(reason_of(failure))
