#!lua flags=no-writes
-- List the references that follow a position in each of several firehoses.
-- KEYS: the firehoses.
-- ARGV: the age in ms past which a reference is gone; the entries and the bytes to list, which the partitions that have
--   any share; then for each partition the ID to list after, or '' for none.
-- Returns the time, then for each partition a failure's reason, {} if its firehose has to be begun, or its head and
-- for each reference the ID, the ID before it, and the runs.
--include lua/channel
--include lua/firehose

local cutoff = tonumber(cutoff_of(tonumber(ARGV[1])))

local function list(answer, key, after, most_entries, most_bytes)
  local ms, before = split(after)
  local from = ms < cutoff and string.format('%d', cutoff) or '(' .. after
  local step, listed, bytes = 2, 0, 0
  while true do
    local chunk = redis.call('XRANGE', key, from, '+', 'COUNT', step)
    for _, raw in ipairs(chunk) do
      local at, runs = #answer, raw[2][6] or ''
      if runs ~= '' then answer[at + 1], answer[at + 2], answer[at + 3] = raw[1], raw[2][2], runs end
      bytes = bytes + #runs + 40
    end
    if #chunk < step then return end
    local last = chunk[step][1]
    local share = math.max((select(2, split(last)) - before) / most_entries, bytes / most_bytes)
    if share >= 1 or last == answer[1] then return end
    -- COUNT is in references, so go by the size of those seen.
    from, listed = '(' .. last, listed + step
    step = math.min(100, math.ceil(listed / share - listed))
  end
end

local answers, behind = {now}, {}
for i, key in ipairs(KEYS) do
  local done, head = pcall(firehose_head, key)
  answers[i + 1] = done and {head and head.id} or reason_of(head)
  if done and head and ARGV[3 + i] ~= '' and ARGV[3 + i] ~= head.id then behind[#behind + 1] = i end
end
for _, i in ipairs(behind) do list(answers[i + 1], KEYS[i], ARGV[3 + i], ARGV[2] / #behind, ARGV[3] / #behind) end
return answers
