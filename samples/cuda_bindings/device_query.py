"""Lists the GPUs and their main properties, through the runtime API."""

from cuda.bindings.v2 import runtime


def release(version):
    return f"{version // 1000}.{version % 1000 // 10}"


def main():
    try:
        count = runtime.get_device_count()
    except (runtime.InsufficientDriverError, runtime.NoDeviceError) as error:
        print(f"No GPU: {error}")
        return
    print(f"Driver {release(runtime.driver_get_version())}, runtime {release(runtime.runtime_get_version())}")
    for index in range(count):
        gpu = runtime.get_device_properties(index)
        memory_khz = runtime.device_get_attribute(runtime.DeviceAttr.MEMORY_CLOCK_RATE, index)
        print(f"GPU {index}: {gpu.name}")
        print(f"  compute capability  {gpu.major}.{gpu.minor}")
        print(f"  multiprocessors     {gpu.multi_processor_count}")
        print(f"  memory              {gpu.total_global_mem / 2**30:.1f} GiB")
        print(f"  peak bandwidth      {2 * memory_khz * gpu.memory_bus_width / 8 / 1e6:.0f} GB/s")
        print(f"  L2 cache            {gpu.l2_cache_size // 2**20} MiB")
        print(f"  largest block       {gpu.max_threads_dim}, at most {gpu.max_threads_per_block} threads")


if __name__ == "__main__":
    main()
