"""Memory pools for tests. An uncapped pool reserves addresses for twice the device's memory, and a few dozen
of them, across parallel workers, exhaust the address space. ci/tools/check_pool_caps.py enforces this.
"""

POOL_CAP = 64 << 20


def capped(options_class, **fields):
    """Options for a pool of at most POOL_CAP bytes."""
    return options_class(max_size=POOL_CAP, **fields)
