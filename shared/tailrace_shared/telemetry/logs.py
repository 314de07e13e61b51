"""Process logs on standard error: JSON for a collector, or aligned and coloured for a terminal."""

import logging
import sys

import structlog
from structlog.typing import Processor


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
        processors=[structlog.stdlib.filter_by_level, *stamp, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
