"""All that a protocol gets from the edge."""

from msgspec import Struct

from tailrace_edge.auth.access import Access
from tailrace_edge.follow.watermarks import Watermarks
from tailrace_edge.posts.forwarder import Forwarder
from tailrace_edge.sessions.asides import Asides
from tailrace_edge.sessions.deflater import Deflater
from tailrace_edge.sessions.registry import Registry
from tailrace_edge.sessions.signals import Signals
from tailrace_shared.config.settings import InForce
from tailrace_shared.http.admission import AdmissionQueue
from tailrace_shared.http.counts import Counts
from tailrace_shared.http.history import History
from tailrace_shared.http.origins import Origins
from tailrace_shared.http.proxies import Proxies
from tailrace_shared.http.publishers import Publisher
from tailrace_shared.streams.presence.directory import Directory


class Services(Struct, frozen=True):
    in_force: InForce
    access: Access
    proxies: Proxies
    origins: Origins
    registry: Registry
    asides: Asides
    signals: Signals
    deflater: Deflater
    watermarks: Watermarks
    admission: AdmissionQueue
    history: History
    counts: Counts
    directory: Directory
    forwarder: Forwarder
    publisher: Publisher  # for locations
