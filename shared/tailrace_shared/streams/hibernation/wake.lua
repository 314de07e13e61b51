#!lua flags=allow-oom
-- One step of waking a channel: add some of its object to the staged stream and notes. The last step puts those in
-- place. Any writer may repeat or race a step, since only the one that is next does anything.
-- KEYS: the channel's five; its staged stream, staged notes and progress; its mark; its list of retired objects.
-- ARGV: the channel's name. To do more than look: the object's name, this step, the next or -1 if there is none, and a
--   number of notes; each note's score and text; each entry's ID, p, o and r.
-- Returns 1 if this call woke the channel, 0 if it is awake or unknown, or else {the state's field, the head, the next step}.
--include lua/channel
--include lua/asleep

local STAGE_KEPT = 60000 -- ms after a step, in case its writer dies
local SPARED = 60000 -- ms for which a mark keeps the job from undoing a wake, before the write that it was for
local keys, staged, progress = channel_keys(1), {stream = KEYS[6], notes = KEYS[7]}, KEYS[8]
local head = load_head(keys, true)
if not (head and head.asleep) then return 0 end
local object = sleep_of(head).object

-- The progress names what is staged, so that the eviction of one of the keys starts the wake again.
local function staged_so_far()
  local last = redis.call('XREVRANGE', staged.stream, '+', '-', 'COUNT', 1)[1]
  return string.format('%s %s %d', object, last and last[1] or '-', redis.call('ZCOUNT', staged.notes, '-inf', '+inf'))
end

-- Readers hide all that precedes a last edit which has no note. That is needless here, even if a damaged part has
-- taken the note with it, because an object holds no replaced body.
local function mend_last_edit()
  local first = head.edit and redis.call('ZCOUNT', keys.notes, head.edit, head.edit) == 0 and first_entry(keys, '-')
  if not first or first.n >= head.edit then return end
  head.edit = nil
  for _, note in ipairs(redis.call('ZRANGEBYSCORE', keys.notes, '-inf', -1)) do
    head.edit = math.max(head.edit or 0, tonumber(string.match(note, '^%S+ %d+-(%d+)')))
  end
end

local function finish()
  retire(keys, ARGV[1], object)
  for _, key in ipairs({'stream', 'notes'}) do
    if redis.call('EXISTS', staged[key]) == 1 then
      redis.call('RENAME', staged[key], keys[key])
      redis.call('PERSIST', keys[key])
    end
  end
  head.asleep = nil
  mend_last_edit()
  save_head(keys, head, head.keep_for)
  redis.call('UNLINK', progress)
  redis.call('SET', KEYS[9], now, 'PX', SPARED)
  return 1
end

local step, holding = string.match(redis.call('GET', progress) or '', '^(%d+) (.*)$')
local has_expired = head.keep_for > 0 and head.ms + head.keep_for < now
if has_expired or not step or holding ~= staged_so_far() then
  step = '0'
  redis.call('UNLINK', staged.stream, staged.notes, progress)
end
if has_expired then return finish() end -- as its keys would have, so the object is not needed
if ARGV[2] ~= object or ARGV[3] ~= step then return {head.asleep, head.id, step + 0} end

local entries_at = 6 + 2 * ARGV[5]
local done, failure = pcall(function()
  for i = 6, entries_at - 1, 2 do redis.call('ZADD', staged.notes, ARGV[i], ARGV[i + 1]) end
  for i = entries_at, #ARGV, 4 do
    redis.call('XADD', staged.stream, ARGV[i], 'p', ARGV[i + 1], 'o', ARGV[i + 2], 'r', ARGV[i + 3])
  end
end)
if not done then
  redis.call('UNLINK', staged.stream, staged.notes, progress)
  return redis.error_reply(reason_of(failure))
end
if ARGV[4] == '-1' then return finish() end
redis.call('SET', progress, ARGV[4] .. ' ' .. staged_so_far(), 'PX', STAGE_KEPT)
redis.call('PEXPIREAT', staged.stream, now + STAGE_KEPT)
redis.call('PEXPIREAT', staged.notes, now + STAGE_KEPT)
return {head.asleep, head.id, ARGV[4] + 0}
