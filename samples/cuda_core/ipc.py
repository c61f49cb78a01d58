"""A producer hands GPU memory to a consumer in another process. An event orders the two."""

import multiprocessing

import numpy as np

from cuda.core import Array, Device, DeviceMemoryResource, DeviceMemoryResourceOptions, EventOptions

ITEMS = 1 << 20


def consume(pipe):
    Device().set_current()
    stream = Device().create_stream()
    buffer, filled = pipe.recv()
    stream.wait(filled)
    total = Array(buffer, ITEMS, np.int32).to_numpy(stream=stream).sum()
    buffer.close()  # The importer lets go before the exporter does.
    pipe.send(total)


def produce():
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    pipe, other_end = context.Pipe()
    consumer = context.Process(target=consume, args=(other_end,))
    consumer.start()
    other_end.close()

    device = Device()
    device.set_current()
    stream = device.create_stream()
    pool = DeviceMemoryResource(device, DeviceMemoryResourceOptions(ipc_enabled=True, max_size=64 << 20))
    with pool.allocate(4 * ITEMS, stream=stream) as buffer:
        buffer.fill(np.int32(3), stream=stream)
        filled = stream.record(options=EventOptions(ipc_enabled=True))
        pipe.send((buffer, filled))
        print(f"The consumer summed {ITEMS} threes to {pipe.recv()}")
        consumer.join()


if __name__ == "__main__":
    produce()
