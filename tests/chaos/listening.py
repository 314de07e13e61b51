"""A run's clients of Nchan and the push stream module: who they are, and when they have caught up."""

from msgspec.structs import replace

from . import module_subscribers, publishers
from .journal import transcribe
from .lineage import Lineage
from .module_checker import check_listener
from .module_subscribers import ModuleSubscriber
from .records import Calm, now

TRANSPORTS = list(module_subscribers.LOCATIONS)
WAYS = [*publishers.LOCATIONS, "nchan_post"]
LOCATIONS = "".join(
    f'[[locations]]\npath = "/{name}/{{channel}}"\n{keys}'
    for name, keys in (module_subscribers.LOCATIONS | publishers.LOCATIONS).items()
)
_LONG = ("whole", "long")  # a poll that takes one message at a time would never catch up in these


def listener(run, number, edges):
    """Transports take turns: on one channel and then on several, at first from now and then with `.b5`."""
    turn, transport = number // len(TRANSPORTS), TRANSPORTS[number % len(TRANSPORTS)]
    name = f"{transport}{number}"
    random = run.random(f"channels of {name}")
    choice = [each for each in run.records.channels if transport != "nchan_poll" or each not in _LONG]
    if turn % 2:
        channels = random.sample(choice, random.randint(2, 4))
    else:  # the last two are so quiet that a short run may bring them nothing
        channels = [random.choice(choice if turn else choice[:-2])]
    return ModuleSubscriber(run, name, transport, channels, 5 * (turn // 2 % 2), edges)


def unserved(records):
    """The kinds of client that a run has proved nothing about."""
    served = {
        (each.subscriber.rstrip("0123456789"), len(each.channels) > 1)
        for each in records.listeners
        if any(event.type == "message" for event in each.events)
    }
    return [
        f"no deliveries to {transport} on {'several channels' if several else 'one channel'}"
        for transport in TRANSPORTS
        for several in (False, True)
        if (transport, several) not in served
    ]


class Stragglers:
    """Those who are not yet at `heads`. A gap does not say where it leads, so only the journal can tell."""

    def __init__(self, records, folder, heads):
        self.heads = dict(heads)
        channels = {name: replace(each, entries=[], openings=[]) for name, each in records.channels.items()}
        transcribe(folder, channels)
        self._logs = {name: Lineage(each, records.faults, heads[name]) for name, each in channels.items()}
        self._left = list(records.listeners)

    def remain(self):
        calms = [Calm(now(), self.heads)]
        self._left = [
            each
            for each in self._left
            if each.left is None
            and any(kind == "stuck subscriber" for kind, _ in check_listener(each, self._logs, calms))
        ]
        return bool(self._left)
