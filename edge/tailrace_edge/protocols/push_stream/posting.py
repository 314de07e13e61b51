"""A client's POST or PUT at a pubsub location, such as pushstream.js makes in `sendMessage`."""

from tailrace_edge.protocols.services import Services
from tailrace_shared.config.locations.push_stream import PushStreamLocation
from tailrace_shared.http.locations import Located
from tailrace_shared.http.push_stream.answers import EXPIRED, refused
from tailrace_shared.http.push_stream.channels import channels
from tailrace_shared.http.push_stream.info import format_for
from tailrace_shared.http.push_stream.posts import posted
from tailrace_shared.http.request import Request
from tailrace_shared.http.response import Response
from tailrace_shared.http.routes import Route
from tailrace_shared.model.problems import Problem


def route(services: Services, located: Located[PushStreamLocation]) -> Route | Response:
    try:
        names = list(channels(located, services.in_force.settings.limits.channels_per_connection))
        most = min(services.publisher.most_bytes(names), located.location.client_max_body_size)
    except Problem as problem:
        return refused(problem)

    async def publish(request: Request) -> Response:
        try:
            infos = await services.publisher.publish(located, names, posted(request, most))
        except Problem as problem:
            return refused(problem)
        # For several channels the module answers with the server's statistics, which are not for clients.
        if len(infos) > 1 or not located.location.channel_info_on_publish:
            return Response(200, b"", EXPIRED)
        return format_for(request.headers.get(b"accept", b"")).one(infos[0])

    return Route(located.request.method, located.request.path, publish, lambda _: most)
