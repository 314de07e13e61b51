"""Process logs on standard error: JSON for a collector, or aligned and coloured for a terminal."""

import logging
import sys
import time

import structlog
from structlog.typing import EventDict, Processor

MOST_CAUSES = 10  # for one event text, since a cause may quote what a peer sent


class Throttle:
    """Lets a line that has `every=SECONDS` through once in that time, for each event text and `cause`."""

    def __init__(self) -> None:
        self._muted_until: dict[str, dict[object, float]] = {}

    def __call__(self, _logger: object, _level: str, line: EventDict) -> EventDict:
        if (seconds := line.pop("every", None)) is None:
            return line
        now, event, cause = time.monotonic(), line["event"], line.get("cause")
        muted = {each: until for each, until in self._muted_until.get(event, {}).items() if until > now}
        if cause in muted or len(muted) >= MOST_CAUSES:
            raise structlog.DropEvent
        self._muted_until[event] = muted | {cause: now + seconds}
        return line


def configure_logs(form: str, level: str) -> None:
    """`form` is json, console or auto. Libraries' records come out in the same form as ours."""
    terminal = sys.stderr.isatty()
    stamp: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    render: list[Processor]
    if form == "console" or (form == "auto" and terminal):
        # Values are shown by repr, so a client's text cannot drive the terminal; locals may hold secrets.
        plain = structlog.dev.plain_traceback
        render = [
            structlog.dev.ConsoleRenderer(colors=terminal, repr_native_str=True, exception_formatter=plain)
        ]
    else:
        render = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        formatter(foreign_pre_chain=stamp, processors=[formatter.remove_processors_meta, *render])
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for chatty in ("httpx", "httpcore"):  # they log whole URLs
        logging.getLogger(chatty).setLevel(logging.WARNING)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, Throttle(), *stamp, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
