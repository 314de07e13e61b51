#!lua flags=no-writes
-- Find out whether a client's post is worth judging.
-- KEYS: the record of the channel's partition, its bans and its locks, and the post's idempotency key if it has one.
-- ARGV: the channel's name, the sender or ''.
-- Returns for how many ms more the key is remembered, and what bars the post ('' if nothing does).
--include lua/clock
--include append/bars

return {KEYS[4] and redis.call('PTTL', KEYS[4]) or -2, bar_of(KEYS[1], ARGV[1], ARGV[2]) or ''}
