"""What the tests of `sandbox.users = many` share."""

import pytest

from lab import enter, setups

MANY = ["--set", "sandbox.users=many"]
AS_ROOT = [*MANY, "--set", "sandbox.user=root"]
ROOTS_RANGE = 0x70000000

_reason = setups.without_subordinate_ids()
needs_many = pytest.mark.skipif(_reason is not None, reason=_reason or "")


def host_id(user, inside):
    """Of a user other than the agent."""
    return (ROOTS_RANGE if user.is_root else enter.SUBORDINATE) + (inside or 65536) - 1


def become(number):
    """A prefix for a command, in a sandbox that has the host's programs."""
    return f"setpriv --reuid={number} --regid={number} --clear-groups"
