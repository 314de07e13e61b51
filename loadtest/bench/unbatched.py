"""`tailrace` as it runs where `io_submit` is refused: the yardstick for what that call saves."""

import errno
from unittest.mock import patch

from tailrace.cli import main
from tailrace_shared.http.serving import aio

if __name__ == "__main__":
    with patch.object(aio, "Batcher", side_effect=OSError(errno.EPERM, "the benchmark refuses it")):
        main()
