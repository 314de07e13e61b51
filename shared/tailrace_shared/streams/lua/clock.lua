-- Redis's clock, read once for the whole script. `clock` is seconds and microseconds, and `now` is in ms.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
