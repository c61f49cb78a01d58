"""Every number that changes a tile kernel's speed and not its meaning."""

# Without tensor cores, a block has as many threads as give each this many items of the largest tile,
ITEMS_PER_THREAD = 16
# but at least this many, if each then still has a whole vector.
PREFERRED_THREADS = 128

# With them a block has 4 warps, or 8 from this many rows of one product, or accumulated items of all.
ROWS_FOR_TWO_WARPGROUPS = 128
ITEMS_FOR_EIGHT_WARPS = 128 * 128
ROWS_FOR_FOUR_WARPGROUPS = 256  # With several products, if each thread then has no more sums than this:
MOST_SUMS_OF_FOUR_WARPGROUPS = 64
LEAST_TENSOR_WORK = 4096  # A smaller product that would need padding is left to the threads.
MOST_UNROLLED_BATCH = 8

MOST_STAGES, MOST_GROUP_STAGES = 12, 3  # With a producer warp, and without.
STAGES_TO_SHARE = (
    3  # Two blocks share a multiprocessor if each still has this many, or two with several products.
)
CROWDED_STAGE_BYTES = 32 * 1024  # For all the stages of a small block, where others wait to run.
LEAST_STAGED_BYTES = 128  # A smaller load that no product reads goes straight to registers.
SPARE_REGISTERS = 32  # What a thread needs beside its accumulators.
# A producer warpgroup keeps these: with little to do, with TMA alone, and with addresses to compute for
# cp.async.
PRODUCER_REGISTERS = (24, 40, 88)

BAND = 16  # The rows of pieces that blocks go down before they move along, so that they share operands in L2.
UNEVEN_BAND = 8  # The same, for blocks of unequal length that run from the longest to the shortest.
# Starting a block costs about so many steps of an uneven loop. Persistent blocks save that, but end less
# evenly.
STEPS_TO_START = 2
# Clusters of two, with multicast, are for more blocks than multiprocessors. With several products the two
# must also share this much in an iteration, since each then holds the other up.
LEAST_PAIRED_BYTES = 48 * 1024
MOST_SPLITS, LEAST_SPLIT_DEPTH = 4, 1024

MOST_LAYOUTS = 3  # A tile that is wanted in more is computed once, and converted.
MOST_TRADES = 2  # A conversion that needs more rounds of shuffles goes through shared memory.
MOST_REPEATED_READS = 32  # By a thread, of partial results, to save an exchange in a reduction across warps.
COALESCED_BYTES = 32  # An access whose lanes would cover shorter runs changes its layout instead,
SMALL_TILE_BYTES = 2048  # unless the tile is this small.
GATHERED_BYTES = 128  # The lanes of a gather into shared memory cover this much of a row at once.
MOST_UNROLLED_STEPS = 6000  # Of a costly function, over all of a thread's items. Beyond that it stays a loop.
