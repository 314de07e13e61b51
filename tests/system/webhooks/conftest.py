import pytest

from tests.support import RULES
from tests.support.receivers import HOOK_ENV, Receiver, webhook


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def hooked(build_stack, receiver):
    """Starts a stack whose webhook `site` calls `receiver`, unless `tables` has other webhooks."""

    def build(tables=None, **options):
        config = RULES + (tables or webhook("site", receiver.url))
        return build_stack(config=config, env=HOOK_ENV, edges=0, **options)

    return build
