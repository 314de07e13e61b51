"""A run's rooms and its latest channel: members who come, go and move, and the roll call after each storm.

They bypass the clients' proxies. A silenced proxy acknowledges bytes for ever, unlike a dead network,
so no edge could find that its client has gone.
"""

import asyncio
from contextlib import suppress
from itertools import count, product

from tests.support import API_KEY, bearer
from tests.support.tokens import token

from .http import Surprise, connect
from .records import COUNTED, LATEST, LISTED, Attendance, Channel, Presence, RollCall, Seen, now, parse_id
from .room_checker import MENDED_MS, check_roll_call
from .subscribers import PASSING, TRANSPORTS, Subscriber

CONFIG = "".join(
    f'[[channels]]\nmatch = "{name}"\nsubscribe = "anyone"\n{key}\n'
    for name, key in (
        (LISTED, 'presence = "members"'),
        (COUNTED, 'presence = "count"'),
        (LATEST, 'mode = "latest"'),
    )
)
_CHOICES = ([LISTED], [LISTED, COUNTED, LATEST])
_GUESTS_A_SECOND = 1.5
_GUEST_MS = 3000
_MOST_GUESTS = 60  # at once, so that a list has everyone
_RESTLESS_MS = 60_000  # after a storm; members that still reconnect then no longer put off the calm


class Member(Subscriber):
    def __init__(self, run, name, transport, channels, sender, edges):
        self.record = Attendance(name, channels, sender, sender and {"name": sender.title()})
        super().__init__(run, name, transport, channels, {}, edges)
        if sender:
            self._token = token(sub=sender, subscribe=channels, info=self.record.info, expires_in=86_400)

    def _enrol(self, name):
        self._run.records.rooms.members.append(self.record)

    async def drop_in(self):
        """One that is still here when the storm ends stays through the calm."""
        await self._connect(_GUEST_MS)
        self.record.left = now()

    async def _connect(self, mean_ms):
        self.record.connects.append(now())
        if self._transport != "poll":  # whose cursor says what it knows
            self.record.presence += [Presence(now(), name) for name in self.record.rooms]
        await super()._connect(mean_ms)

    def _note(self, event):
        kind, channel = event["type"], event.get("channel")
        if kind in ("ping", "ok"):
            return
        if kind == "presence" and channel in self.record.rooms and "id" not in event:
            self.record.presence.append(Presence(now(), channel, event))
            return
        if kind not in ("subscribed", "gap", "message") or channel not in self.record.channels:
            raise Surprise(f"{self.record.name}: {event}")
        self._positions[channel] = event["id"]
        if channel == LATEST and kind != "subscribed":
            text = event.get("data", event.get("reason"))
            self.record.values.append(Seen(now(), kind, parse_id(event["id"]), text))


class Rooms:
    def __init__(self, run, setup):
        self._run, self._setup, self._records = run, setup, run.records.rooms
        self._records.channels = {LATEST: Channel()}
        self._numbers = count()

    def start(self, writers, edges, spawn):
        """`edges` maps a server to its lane. Ann has a tab on each transport."""
        edges = {edge.port: lane for edge, lane in edges.items()}
        kinds = product(TRANSPORTS, _CHOICES, (True, False))
        for number, (transport, channels, named) in enumerate(kinds):
            sender = ("ann" if len(channels) == 1 else f"u{number}") if named else None
            name = f"{transport} member{number}"
            spawn(Member(self._run, name, transport, channels, sender, edges).listen())
        spawn(self._add_guests(edges, spawn))
        for writer in writers:
            spawn(self._update(writer.port))

    async def _add_guests(self, edges, spawn):
        random = self._run.random("guests")
        for number in count():
            await asyncio.sleep(random.expovariate(_GUESTS_A_SECOND))
            await self._run.stormy.wait()
            transport, channels = random.choice(TRANSPORTS), random.choice(_CHOICES)
            sender = random.choice([None, None, "ann", f"g{number % 5}", f"g{number}"])
            if sum(each.left is None for each in self._records.members) < _MOST_GUESTS:
                name = f"{transport} guest{number}"
                spawn(Member(self._run, name, transport, channels, sender, edges).drop_in())

    async def _update(self, port):
        """Each value is sent once, so only a loss in Redis gives it a second entry.

        The first does not wait for a storm.
        """
        random = self._run.random("values")
        while True:
            await asyncio.sleep(random.choice([0, 0, 0.05, 0.3]))
            value = b'"v%d"' % next(self._numbers)
            try:
                with suppress(*PASSING):
                    async with connect(port) as http:
                        await http.request("POST", f"/v1/publish/{LATEST}", bearer(API_KEY), value)
            except Surprise as surprise:
                self._run.records.surprises.append(str(surprise))
            await self._run.stormy.wait()

    async def settle(self):
        """Wait until all know the truth, and return whether they did in time. The checker judges anew."""
        ended, members = now(), self._records.members
        while True:
            await asyncio.sleep(0.25)
            newest = await asyncio.to_thread(self._setup.newest, LATEST)
            # It is not calm while members are finding their way back, or guests their way out.
            moved = max(each.left or max(each.connects, default=0) for each in members)
            call = RollCall(min(max(ended, moved), ended + _RESTLESS_MS), now(), newest)
            agreed = not any(check_roll_call(members, call))
            if agreed or call.at > call.calm_from + MENDED_MS:
                self._records.roll_calls.append(call)
                return agreed


def exercised(records):
    """How often each thing happened that the checks rest on. If one never did, the run fails."""
    rooms = records.rooms
    counts = {
        "roll calls": len(rooms.roll_calls),
        "members who left": sum(each.left is not None for each in rooms.members),
        "members' reconnects": sum(len(each.connects[1:]) for each in rooms.members),
    }
    for transport in TRANSPORTS:
        seen = [value for each in rooms.members if each.name.startswith(transport) for value in each.values]
        counts[f"latest values by {transport}"] = sum(value.type == "message" for value in seen)
    return counts
