"""Clients of Nchan and of the push stream module. Each resumes with only what the real client echoes."""

import asyncio
import re
from contextlib import aclosing
from email.utils import parsedate_to_datetime
from json import dumps
from sys import intern
from urllib.parse import quote

from msgspec.json import decode
from websockets.asyncio.client import ClientConnection
from websockets.frames import Frame, Opcode

from .http import SILENCE_SECONDS, Surprise, connect
from .records import Heard, Listener, now
from .subscribers import Roamer, websocket

_TEMPLATE = dumps('{"id":~id~,"channel":"~channel~","text":"~text~","tag":"~tag~","time":"~time~"}\n')
_NCHAN = 'protocol = "nchan"\nchannel_id_split_delimiter = ","\n'
_POLL = _NCHAN + 'role = "subscriber"\nsubscriber_timeout = "2s"\n'
_PUSH = f'protocol = "push-stream"\nrole = "subscriber"\nmessage_template = {_TEMPLATE}\n'
_PINGS = 'ping_message_interval = "1s"\n'
_BY_QUERY = _PINGS + 'last_received_message_time = "{arg.time}"\nlast_received_message_tag = "{arg.tag}"\n'
_STREAM = _NCHAN + 'role = "pubsub"\neventsource_ping_interval = "1s"\nwebsocket_ping_interval = "2s"\n'
# Each transport has the location /TRANSPORT/{channel}.
LOCATIONS = {
    "nchan_poll": _POLL,
    "nchan_batch": _POLL + 'longpoll_multipart_response = "raw"\n',
    "nchan_sse": _STREAM,
    "nchan_ws": _STREAM,
    "push_poll": _PUSH + 'transports = "long-polling"\nlongpolling_connection_ttl = "2s"\n',
    "push_sse": _PUSH + _PINGS + 'transports = "eventsource"\n',
    "push_stream": _PUSH + _BY_QUERY,
    "push_ws": _PUSH + _BY_QUERY + 'transports = "websocket"\n',
}
_GAP_PONG = re.compile(rb"gap: (\w+)").fullmatch


def _mark(tag):
    """The servers that a tag for several channels names, and its milliseconds from the date."""
    value = int(tag.removeprefix("W/"))
    if value < 4 * 10**15:
        return None, value - 3 * 10**15
    return value // 10**11, value % 10**11 - 10**11 // 2


class _Overhearing(ClientConnection):
    """Shows pings and pongs as messages, each in its place among the others."""

    def process_event(self, event):
        if isinstance(event, Frame) and event.opcode in (Opcode.PING, Opcode.PONG):
            event = Frame(Opcode.TEXT, event.data)
        super().process_event(event)


class ModuleSubscriber(Roamer):
    """An Nchan client starts at the oldest message. A push stream client asks for `last`, with `.bN`."""

    def __init__(self, run, name, transport, channels, last, edges):
        super().__init__(run, name, transport, edges)
        self._is_push = transport.startswith("push")
        if self._is_push:
            self._path = f"/{transport}/" + "/".join(f"{each}.b{last}" if last else each for each in channels)
        else:
            self._path, last = f"/{transport}/" + ",".join(channels), None
        by_time = self._is_push and len(channels) > 1
        self._record = Listener(name, channels, last, joined=now(), by_time=by_time)
        self._record.repeats = by_time and transport != "push_poll"
        self._record.hears_gaps = transport != "push_stream"
        self._records = [self._record]
        self._id = self._date = self._tag = ""
        self._return = None  # a resume that no tag has answered yet, and the servers that it named
        run.records.listeners.append(self._record)

    def _placed(self):
        self._record.placed = self._record.placed or now()
        if self._return:
            (event, servers), self._return = self._return, None
            event.crossed = servers != _mark(self._id.rpartition("-")[2] or self._tag)[0]

    def _message(self, text, channel=None, number=None):
        self._record.events.append(Heard(now(), "message", intern(text.strip('" ')), channel, number))
        self._run.deliveries[self._counter] += 1

    def _gap(self, missed, among=0):
        count = int(missed) if missed.isdigit() else None
        self._record.events.append(Heard(now(), "gap", number=count, among=among))

    def _resuming(self):
        """Tell the checker what time the position names. The server never gets it in this form."""
        if self._record.by_time and (self._id or self._tag):
            if self._id:
                _, second, tag = self._id.split("-")
            else:
                second, tag = parsedate_to_datetime(self._date).timestamp(), self._tag
            servers, offset = _mark(tag)
            event = Heard(now(), "resumed", number=int(second) * 1000 + offset, crossed=True)
            self._record.events.append(event)
            self._return = event, servers

    def _templated(self, line):
        message = decode(line)
        if message["id"] > 0:
            self._message(message["text"], intern(message["channel"]), message["id"])
        elif message["id"] not in (-1, -3):  # a ping, and a timeout
            raise Surprise(f"{self._counter}: {message}")
        return message

    async def _long_poll(self, port, take, pause=0.3):
        async with connect(port) as http:
            while not self._leaving():
                self._resuming()
                echo = {"If-Modified-Since": self._date, "If-None-Match": self._tag} if self._tag else None
                body = await http.request("GET", self._path, echo, b"", (200, 304, 408))
                if "etag" in http.headers:
                    self._date, self._tag = http.headers["last-modified"], http.headers["etag"]
                    self._placed()
                lines = body.decode().splitlines()
                if "tailrace-gap" in http.headers:
                    # Nchan's answer ends with its last message, and the module's may end with a gap.
                    among = len(lines) if self._is_push else max(0, len(lines) - 1)
                    self._gap(http.headers["tailrace-gap"], among)
                for line in lines:
                    take(line)
                await asyncio.sleep(self._random.uniform(0, pause))

    async def _nchan_poll(self, port):
        await self._long_poll(port, self._message, pause=0.03)

    async def _nchan_batch(self, port):
        await self._long_poll(port, self._message)

    async def _push_poll(self, port):
        await self._long_poll(port, self._templated)

    async def _nchan_sse(self, port):
        """As a browser does: the fields of a block count once the block is whole."""
        self._resuming()
        headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": self._id} if self._id else {})
        fields = {}
        async with aclosing(self._pieces(port, self._path, headers, b"\n")) as lines:
            async for line in lines:
                if line == b": gap":
                    self._gap("unknown")
                elif line:
                    name, _, value = line.decode().partition(": ")
                    fields[name] = value
                else:
                    self._dispatch(fields)
                    fields = {}

    _push_sse = _nchan_sse

    def _dispatch(self, fields):
        if "id" in fields:
            self._id = fields["id"]
            self._placed()
        if fields.get("event") == "gap":
            self._gap(str(decode(fields["data"])["missed"]))
        elif "data" in fields:
            (self._templated if self._is_push else self._message)(fields["data"])

    async def _frames(self, port, target, take, **options):
        async with websocket(port, target, create_connection=_Overhearing, **options) as socket:
            while not self._leaving():
                async with asyncio.timeout(SILENCE_SECONDS):
                    data = await socket.recv(decode=False)
                if gap := _GAP_PONG(data):
                    self._gap(gap[1].decode())
                elif data:
                    take(data)

    async def _nchan_ws(self, port):
        def take(data):
            head, _, body = data.decode().partition("\n\n")
            self._id = head.partition("\n")[0].removeprefix("id: ")
            self._placed()
            self._message(body)

        query = f"?last_event_id={quote(self._id)}" if self._id else ""
        await self._frames(port, self._path + query, take, subprotocols=["ws+meta.nchan"])

    def _like_pushstream_js(self):
        self._resuming()
        return f"{self._path}?_={now():.0f}&tag={self._tag}&time={quote(self._date)}&eventid="

    def _keep_place(self, line):
        message = self._templated(line)
        if message["id"] != -1:
            self._date, self._tag = message["time"], message["tag"]
            self._placed()

    async def _push_ws(self, port):
        await self._frames(port, self._like_pushstream_js(), self._keep_place)

    async def _push_stream(self, port):
        async with aclosing(self._pieces(port, self._like_pushstream_js(), None, b"\n")) as lines:
            async for line in lines:
                self._keep_place(line)
