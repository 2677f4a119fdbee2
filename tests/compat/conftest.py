"""The tests that need a built release are left to `make check-compat`."""

import releases

collect_ignore = [] if releases.TREES else ["test_mixed.py"]
