"""Log lines that repeat are throttled."""

import structlog
from structlog.testing import LogCapture

from tailrace_shared.telemetry.logs import MOST_CAUSES, Throttle


def throttled():
    capture = LogCapture()
    return structlog.wrap_logger(None, [Throttle(), capture]), capture.entries


def test_each_text_and_cause_is_logged_once_in_its_time():
    logger, lines = throttled()
    for text, cause in [("down", "a"), ("down", "b"), ("slow", "a")] * 3:
        logger.warning(text, cause=cause, every=600)
    assert [(line["event"], line["cause"]) for line in lines] == [("down", "a"), ("down", "b"), ("slow", "a")]
    assert not any("every" in line for line in lines)


def test_a_line_is_logged_again_once_its_time_is_over():
    logger, lines = throttled()
    for _ in range(3):
        logger.warning("down", every=0)
        logger.warning("not throttled")
    assert len(lines) == 6


def test_many_causes_of_one_text_neither_flood_the_log_nor_hide_another_text():
    logger, lines = throttled()
    for cause in range(100):
        logger.warning("down", cause=cause, every=600)
    logger.warning("slow", every=600)
    assert [line["event"] for line in lines] == ["down"] * MOST_CAUSES + ["slow"]
