"""Whether each of the writer's webhooks keeps up. It sends no request to a receiver."""

from tailrace import Client, TailraceError
from tailrace.doctor.findings import Finding, judged

_LAG_SECONDS = 60  # more than a takeover and a slow answer together
_FIX = "mend the receiver or make it faster; docs/build/webhooks.md says how to skip a request"


def examine_webhooks(writer: str, api_key: str, timeout: float) -> list[Finding]:
    try:
        with Client(writer=writer, api_key=api_key, timeout=timeout, retry_for=0) as client:
            webhooks = client.webhooks()
    except TailraceError:  # an earlier release has no such route, and the test message names any other fault
        return []
    findings = []
    for each in webhooks:
        found = f"{each.lag:.0f} s behind" + (f", and failing: {each.last_error}" if each.last_error else "")
        findings.append(
            judged(each.name, not each.last_error and each.lag < _LAG_SECONDS, found, _FIX, "warn")
        )
    return findings
