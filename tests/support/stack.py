"""A Redis with writers and edges on it, and what a backend does with them."""

import uuid
from contextlib import ExitStack
from pathlib import Path

from .redis_server import RedisServer
from .servers import Server
from .transports import route
from .waiting import eventually

LANES = {"fast": [], "quart": ["--no-fast-lane"]}
RULES = Path(__file__).with_name("rules.toml").read_text()
_BATCH = 500


def unique(kind="open"):
    """A channel name that no other test uses. `kind` picks its rule in `rules.toml`."""
    return f"{kind}:{uuid.uuid4().hex[:12]}"


def _without_bursts(config):
    """So that a test of the shared rules' limits need not wait for `burst_seconds` to pass."""
    before, _, limits = config.partition("[limits]")
    return config if "burst_seconds" in limits else f"{before}\n[limits]\nburst_seconds = 0\n{limits}"


class Stack:
    """Owns its processes: leaving its `with` block ends them all.

    `flags` and `env` go to every server. `redis` is anything with a `url`, to use in place of a new Redis.
    With `fresh`, each server is a new Python and not a fork, as a test of its memory needs.
    """

    def __init__(
        self,
        folder,
        *,
        lane="fast",
        edges=1,
        writers=1,
        config=RULES,
        flags=(),
        edge_flags=(),
        writer_flags=(),
        env=None,
        redis=None,
        persist=False,
        redis_flags=(),
        fresh=False,
    ):
        self.folder = folder
        self.lane = lane
        self.config_path = folder / "tailrace.toml"
        self.config_path.write_text(_without_bursts(config) if RULES in config else config, encoding="utf-8")
        self.edges, self.writers, self.processes = [], [], []
        self._flags = [*LANES[lane], *flags]
        self._edge_flags, self._writer_flags, self.env = edge_flags, writer_flags, env or {}
        self._fresh = fresh
        self._cleanup = ExitStack()
        try:
            self.redis = redis or self.own(RedisServer(folder, persist=persist, flags=redis_flags)).start()
            servers = [self.add_writer(wait=False) for _ in range(writers)]
            servers += [self.add_edge(wait=False) for _ in range(edges)]
            for server in servers:
                server.wait_ready()
        except BaseException:
            self._cleanup.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._cleanup.close()

    @property
    def edge(self):
        return self.edges[0]

    @property
    def writer(self):
        return self.writers[0]

    def own(self, process):
        """Have `process` end with this stack, and its log shown when a test fails."""
        self.processes.append(process)
        self._cleanup.callback(process.kill)
        return process

    def other_config(self, config):
        """The flags for a server that is to differ from the rest, which would reload the shared file."""
        (path := self.folder / f"{uuid.uuid4().hex}.toml").write_text(config, encoding="utf-8")
        return "--config", path

    def add_writer(self, *flags, **options):
        return self._add("writer", self.writers, [*self._writer_flags, *flags], **options)

    def add_edge(self, *flags, **options):
        writer = ["--writer", self.writer.url] if self.writers else []
        return self._add("edge", self.edges, ["--drain", 0, *writer, *self._edge_flags, *flags], **options)

    def _add(self, role, peers, flags, *, env=None, port=None, wait=True):
        server = Server(
            role,
            ["--config", self.config_path, "--redis", self.redis.url, *self._flags, *flags],
            log_path=self.folder / f"{role}{len(peers)}.log",
            env=self.env | (env or {}),
            port=port,
            fresh=self._fresh,
        )
        peers.append(self.own(server).launch())
        return server.wait_ready() if wait else server

    async def post(self, channel, *, params=None, **options):
        """Publish one body, and return the response whatever it is."""
        return await self.writer.request("POST", route("publish", channel, **(params or {})), **options)

    async def publish(self, channel, values):
        """Publish each JSON value in order, and return the IDs."""
        items = [{"channel": channel, "data": value} for value in values]
        results = []
        for start in range(0, len(items), _BATCH):
            response = await self.writer.request("POST", "/v1/publish", json=items[start : start + _BATCH])
            assert response.status_code == 200, response.text
            results += response.json()["results"]
        assert all("id" in result for result in results), results
        return [result["id"] for result in results]

    async def edit(self, channel, id, value):
        """Give a message a new JSON value, and return the edit's ID."""
        response = await self.writer.request("PUT", route("history", channel, id=id), json=value)
        assert response.status_code == 200, response.text
        return response.json()["id"]

    async def retract(self, channel, *ids):
        async with self.writer.client() as client:
            for id in ids:
                response = await client.delete(route("history", channel, id=id))
                assert response.status_code == 204, response.text

    async def erase(self, channel):
        response = await self.writer.request("DELETE", route("channels", channel))
        assert response.status_code == 204, response.text

    async def info(self, channel):
        response = await self.writer.request("GET", route("channels", channel))
        assert response.status_code == 200, response.text
        return response.json()

    async def history(self, channel, *, server=None, **query):
        """A history page, from the first edge unless `server` says otherwise."""
        response = await (server or self.edge).request("GET", route("history", channel, **query))
        assert response.status_code == 200, response.text
        return response.json()

    async def heard(self, channel):
        """Wait until each edge has heard of the last entry, and so serves no earlier page from memory."""
        last_id = (await self.info(channel))["last_id"]
        for edge in self.edges:

            async def is_level(edge=edge):
                return (await edge.request("GET", route("poll", channel))).json()["cursor"] == last_id

            await eventually(is_level, "an edge to hear of the last entry")

    async def stored(self, channel):
        """The data of the newest messages, oldest first."""
        page = await self.history(channel, server=self.writer, limit=1000)
        return [message["data"] for message in page["messages"]]
