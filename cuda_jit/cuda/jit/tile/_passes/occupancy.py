"""Divides a multiprocessor's shared memory and registers among blocks, stages and roles."""

from __future__ import annotations

from cuda.jit.tile._ir.core import Kernel
from cuda.jit.tile._passes.products import BLOCK_REGISTERS, THREAD_REGISTERS, is_wgmma, tensor_dots
from cuda.jit.tile._targets import tuning

STORE_BOX_BYTES = 16 * 128  # A warp's rows of one panel.
_RESERVED_BYTES = 1024  # What the driver keeps of each block's shared memory.
_SLACK_BYTES = 512  # For barriers.
_MOST_CONSUMER_REGISTERS = 240


def shared_bytes_for(kernel: Kernel, blocks: int) -> int:
    """What each of so many blocks on a multiprocessor can have."""
    return (kernel.target.shared_bytes_per_block + _RESERVED_BYTES) // blocks - _RESERVED_BYTES


def _spare_bytes(kernel: Kernel, blocks: int, staged: int) -> int:
    """What a block has left for store buffers, beside its barriers and so many bytes of stages."""
    return shared_bytes_for(kernel, blocks) - _SLACK_BYTES - staged


def _store_buffer_bytes(kernel: Kernel) -> int:
    return kernel.threads // 32 * STORE_BOX_BYTES


def _accumulators(kernel: Kernel) -> int:
    return sum(dot["fragments"].accumulator.count for dot in tensor_dots(kernel))


def _at_start(threads: int, blocks: int) -> int:
    """A thread's registers. Each quarter of a multiprocessor has whole warps."""
    return BLOCK_REGISTERS // 128 // -(-blocks * threads // 128) // 8 * 8


def registers_for(kernel: Kernel, blocks: int) -> tuple[int, int] | None:
    """For a consumer and a producer, once they are rebalanced. None if each has enough as it starts."""
    threads = kernel.threads + kernel.producer_threads
    at_start = _at_start(threads, blocks)
    if (
        kernel.producer_threads != 128
        or at_start >= _MOST_CONSUMER_REGISTERS
        or not any(map(is_wgmma, tensor_dots(kernel)))
    ):
        return None
    least, for_boxes, for_chunks = tuning.PRODUCER_REGISTERS

    def beside(producer: int) -> int:
        return min((at_start * threads - 128 * producer) // kernel.threads // 8 * 8, _MOST_CONSUMER_REGISTERS)

    is_tight = (
        len(tensor_dots(kernel)) > 1 or beside(for_boxes) < _accumulators(kernel) + 2 * tuning.SPARE_REGISTERS
    )
    producer = (
        for_chunks if any(each.has_chunks for each in kernel.pipelines) else least if is_tight else for_boxes
    )
    return (beside(producer), producer) if producer < at_start else None


def _producer_for_two(kernel: Kernel, source: Kernel, has_chunks: bool) -> int:
    """The producer's threads with which two blocks fit in the registers, or 0.

    ptxas wants the registers that a thread starts with to hold any one product, even if it then takes more.
    """
    dots = tensor_dots(source)
    carried = [
        each for op in source.ops("repeat") for each in op.operands if each.is_tile and each.op not in dots
    ]
    needs = _accumulators(source) + sum(each.tile.count for each in carried) // kernel.threads
    needs += tuning.SPARE_REGISTERS * len(dots) + 48 * bool(source.ops("gather"))
    widest = max(dot["fragments"].accumulator.count for dot in dots) + tuning.SPARE_REGISTERS
    rebalanced = min(
        (BLOCK_REGISTERS // 2 - 128 * tuning.PRODUCER_REGISTERS[0]) // kernel.threads, THREAD_REGISTERS
    )
    if widest <= _at_start(kernel.threads + kernel.producer_threads, 2) and needs <= rebalanced // 8 * 8:
        return kernel.producer_threads
    return 32 if not has_chunks and needs <= _at_start(kernel.threads + 32, 2) else 0


def choose_stages(kernel: Kernel, source: Kernel, looped: int, single: int, has_chunks: bool) -> int:
    """Also sets the resident blocks and the store buffers. The sizes are those of one stage of the pipelines
    that are in loops, and of the others.
    """
    dots = tensor_dots(source)
    if not kernel.producer_threads:
        kernel.store_buffers, room = 0, shared_bytes_for(kernel, 1) // max(looped, 1)
        kernel.stages = kernel.stages or max(min(tuning.MOST_GROUP_STAGES, room), 2)
        return kernel.stages
    has_wgmma = any(map(is_wgmma, dots))
    buffer = _store_buffer_bytes(kernel) if has_wgmma and kernel.store_buffers and source.ops("store") else 0

    def spare(blocks: int, stages: int) -> int:
        return _spare_bytes(kernel, blocks, single + stages * looped)

    wanted = kernel.stages or (tuning.STAGES_TO_SHARE if len(dots) == 1 else 2)
    is_worth_sharing = (kernel.schedule.is_crowded or kernel.schedule.splits > 1) and spare(2, wanted) >= 0
    producer = is_worth_sharing and _producer_for_two(kernel, source, has_chunks)
    blocks, kernel.producer_threads = (2, producer) if producer else (1, kernel.producer_threads)
    if not (stages := kernel.stages):
        most = tuning.MOST_STAGES if len(dots) == 1 else tuning.STAGES_TO_SHARE
        if kernel.schedule.is_crowded and not has_wgmma:  # mma.sync needs many warps, and so many blocks.
            most = min(most, max(tuning.CROWDED_STAGE_BYTES // max(looped, 1), tuning.STAGES_TO_SHARE + 1))
        fitting = [count for count in range(most, 1, -1) if spare(blocks, count) >= buffer * (count > 2)]
        stages = fitting[0] if fitting and looped else 1
    kernel.store_buffers = min(kernel.store_buffers, max(spare(blocks, stages), 0) // buffer) if buffer else 0
    kernel.stages, kernel.resident_blocks = stages, blocks if has_wgmma else 0
    return stages


def single_stages(kernel: Kernel, looped: int, single: int) -> int:
    """For loads outside the loops, once the rest is chosen. With one, the producer could not start the next
    piece.
    """
    spare = _spare_bytes(kernel, kernel.resident_blocks or 1, 2 * single + (kernel.stages or 1) * looped)
    is_wanted = kernel.is_persistent and kernel.store_buffers
    return 2 if is_wanted and kernel.store_buffers * _store_buffer_bytes(kernel) <= spare else 1
