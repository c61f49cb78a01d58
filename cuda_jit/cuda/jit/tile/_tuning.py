"""Every number that changes a tile kernel's speed and not its result."""

# Without products, a block has as many threads as give each this many items of the largest tile,
ITEMS_PER_THREAD = 16
# but at least this many, if each then still has a whole vector.
PREFERRED_THREADS = 128
VECTOR_BYTES = 16  # What a thread moves at once, of the narrowest dtype that the kernel loads or stores.

# With products a block has 4 warps, or 8 from this many rows (wgmma) or sums (mma.sync).
ROWS_FOR_TWO_GROUPS = 128
SUMS_FOR_EIGHT_WARPS = 128 * 128
TMA_STAGES, CP_ASYNC_STAGES = 4, 3  # Fewer are used where shared memory is short.
BAND = 16  # The rows of pieces that blocks go down before they move along, in a kernel with products.

MOST_TRADES = 2  # A change of layout that needs more rounds of shuffles goes through shared memory.
COALESCED_BYTES = 32  # A store whose lanes would write shorter runs changes its layout first.
