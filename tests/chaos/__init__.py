"""Traffic under faults, and a checker of what everyone saw.

    make chaos                                        # every set-up, briefly
    make chaos SEED=7 FAULTS=200 DELIVERIES=1000000   # at least so many, shared among the set-ups
    make chaos ARGS="--setups forgetful --keep"       # one set-up, keeping its records and logs
    make chaos ARGS="--check FOLDER/records.json"     # judge a kept run again; a failed run is always kept

A run starts Redis in one of `setups`, two writers and three edges, on both lanes. Publishers send single
messages, batches and posts, with and without idempotency keys. Subscribers use every transport and kind of
start, and move between edges. A crowd holds one channel, and the run fails if it is never served in bulk.

Faults overlap, except that Redis has one at a time. Servers are killed, drained and paused, and TCP proxies
cut, stall and silence connections. Kinds of fault come in turn, so a short run may not reach them all. Each
storm of faults ends in a calm, with no new publishes. The seed fixes each actor's choices, not their timing.

Redis's append-only files give every entry that any node ever stored. `checker` requires:

- Each message is new to its subscriber, has the stored data, and follows the subscriber's position in Redis.
- No position goes back, and a subscription starts where it asked to.
- A `trimmed` gap follows real trimming, with an exact `missed`. A `reset` gap follows a fault that took that
  position from Redis, or a time with two primaries. There is no other gap.
- After each calm, every subscriber is at the head and every publisher with keys has its answer.
- An acknowledged message is in the final log, unless the set-up allows a loss and a fault caused it.
- A second copy exists only where Redis lost one of the two, and no ID names two messages.
- There is no refusal but a 503, and no traceback in a server's log.

Clients of Nchan and the push stream module take part too, on one channel and on several, and the run fails if
a kind of them gets nothing. Each resumes with only what the real client echoes. `module_checker` requires the
same of them, as far as their protocols can show it, and with the limits in docs/build/guarantees.md:

- Their gaps name no channel, so a gap counts for each channel in which it would be warranted.
- A push stream client's plain stream is told no gap, and may skip only what a gap could have covered.
- On several push stream channels, all but polls may get messages again, from the time that they echoed.
  If Redis has had a fault and the next tag names other servers, all may get a gap, and 40 seconds more.

Gaps are judged by when they arrived, so one that was sent too soon passes if its cause had come by then.
A `reset` passes wherever the position was lost, even if the subscriber had received all the lost messages.

Four more channels are `threads` of comments, some with blobs. The backend and authors post, edit and retract,
one thread is erased now and then, and spammers are banned while they write. Subscribers, readers of the
firehose and of history, and a webhook's receiver that is sometimes slow or failing all follow them. After
each storm every such thing is done once more, and the run fails if one never happened. `thread_checker`
requires:

- Between gaps, each reader gets each entry once and in order, but for those whose text was removed.
  A gap needs trimming or a loss in Redis, and excuses what was stored before it arrived.
- At each calm, every reader has the thread that the journal gives, and so do new readers at every server.
- No text is in an answer that was asked for after its retraction, erasure or edit. For subscribers, whose
  edge must hear of that first, "after" means after the next calm.
- No such text is in an export, nor after the sweep in a new snapshot or a blob that an entry referred to.
- Nothing of a sender's is stored once its ban is acknowledged, unless Redis may have lost the ban.
- Every webhook's signature is good.

Eight more threads are `sleepers`. They have `hibernate_after`, a change every few seconds, and subscribers
who soon leave. They are held to all of the above, and the objects that a snapshot names count as part of it.
Their earlier objects and removed blobs have a grace, whose end tests/system/hibernation/faults covers.
After each storm all must go to sleep, and are woken. The run fails unless channels slept and woke during
faults. In the set-up `replicated`, the blob store is a real S3 server, whose links have faults too.

Two `rooms` have named and anonymous members on every transport, who come, go and move between edges. Half
of them also follow a latest channel. `room_checker` requires:

- Within 30 seconds of calm, every member has the true count and list, and the value that Redis holds.
  The calm begins once the storm is over and the last member has reconnected or left.
- Each difference fits the list before it, and only a token that covers the room is shown a list.
- Each value was stored, and is newer than the last unless a `reset` came between. That needs a loss in Redis.

A run has no locks, revocations, filters, evictions, TLS or browsers. The other test folders cover those,
and tests/unit checks the promise on a simulated clock with hypothesis.
"""
