"""NVML's queries and cuFile, on a real GPU. Nothing here changes a GPU's settings."""

import os
import re

from nvml_queries import ABSENT, QUERY, safe_queries
from transcript import SIDE, attempt, main, note

from cuda.bindings import cufile, driver, nvml

VARYING = re.compile(
    "util|power_(usage|state)|energy|temperature_v|margin|thermal|clock|performance|pstates|process|memory_info|"
    "samples|throughput|curr_pcie|pcie_speed|fan_speed|accounting|bbx|uptime|sessions|_stats|perf_metrics|mizer"
)


def ask_all(pattern):
    nvml.init_with_flags(0)
    device = nvml.device_get_handle_by_index_v2(0)
    given = {"device": device, "pid": os.getpid(), "cpu_set_size": 4, "node_set_size": 4}
    for name, parameters in safe_queries(nvml, pattern).items():
        if (SIDE, name) == ("nvidia", "device_get_gsp_firmware_version"):
            continue  # It gives the library one byte to write the string to, and crashes.
        function, arguments = getattr(nvml, name), [given.get(parameter, 0) for parameter in parameters]
        attempt(name, lambda: function(*arguments), exact=not VARYING.search(name))  # noqa: B023
    return device


def nvml_without_the_hardware():
    ask_all(ABSENT)


def nvml_calls():
    device = ask_all(QUERY)
    uuid, bus = nvml.device_get_uuid(device), nvml.device_get_pci_info_v3(device).bus_id
    found = [nvml.device_get_handle_by_uuid(uuid), nvml.device_get_handle_by_pci_bus_id_v2(bus)]
    found.append(nvml.device_get_handle_by_uuidv(nvml.UUIDType.ASCII, uuid.encode()))
    note("found again", [handle == device for handle in found])
    attempt("device_on_same_board", lambda: nvml.device_on_same_board(device, device))
    attempt("device_get_p2p_status", lambda: nvml.device_get_p2p_status(device, device, 0))
    fields = nvml.device_get_field_values(
        device, [nvml.FieldId.DEV_ECC_CURRENT, (nvml.FieldId.DEV_NVLINK_LINK_COUNT, 0)]
    )
    note("fields", [[f.field_id, f.nvml_return, int(f.value.ui_val[0])] for f in (fields[0], fields[1])])
    attempt("common ancestor", lambda: nvml.device_get_topology_common_ancestor(device, device))
    attempt("by serial", lambda: nvml.device_get_handle_by_serial(nvml.device_get_serial(device)) == device)
    attempt("from MIG", lambda: nvml.device_get_device_handle_from_mig_device_handle(device))
    note("error_string", [nvml.error_string(3), str(nvml.NotSupportedError(3))])
    nvml.shutdown()


def nvml_events():
    nvml.init_v2()
    device = nvml.device_get_handle_by_index_v2(0)
    events = nvml.event_set_create()
    attempt("device_register_events", lambda: nvml.device_register_events(device, 8, events))
    attempt("event_set_wait_v2", lambda: nvml.event_set_wait_v2(events, 1))
    nvml.event_set_free(events)
    if system := attempt("system_event_set_create", nvml.system_event_set_create, exact=False):
        attempt("system_register_events", lambda: nvml.system_register_events(1, system))
        attempt("system_event_set_wait", lambda: nvml.system_event_set_wait(system, 1, 1))
        attempt("system_event_set_free", lambda: nvml.system_event_set_free(system))


def cufile_transfer():
    driver.cuInit(0)
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    attempt("driver_open", cufile.driver_open)
    attempt("use_count", cufile.use_count)
    memory, data = int(driver.cuMemAlloc(8192)[1]), bytes(range(256)) * 16
    driver.cuMemcpyHtoD(memory, data, 4096)
    descriptor = cufile.Descr()
    descriptor.type = cufile.FileHandleType.OPAQUE_FD
    descriptor.handle.fd = os.open("data", os.O_CREAT | os.O_RDWR)
    if handle := attempt("handle_register", lambda: cufile.handle_register(descriptor.ptr), exact=False):
        attempt("buf_register", lambda: cufile.buf_register(memory, 8192, 0))
        attempt("write", lambda: cufile.write(handle, memory, 4096, 0, 0))
        attempt("read", lambda: cufile.read(handle, memory, 4096, 0, 4096))
        back = bytearray(4096)
        driver.cuMemcpyDtoH(back, memory + 4096, 4096)
        note("round trip", back == data)
        attempt("buf_deregister", lambda: cufile.buf_deregister(memory))
        attempt("handle_deregister", lambda: cufile.handle_deregister(handle))
    attempt("set_stats_level", lambda: cufile.set_stats_level(1))
    for call in (cufile.get_stats_level, cufile.stats_start, cufile.stats_reset, cufile.stats_stop):
        attempt(call.__name__, call)
    for call, cls in (
        (cufile.get_stats_l1, cufile.StatsLevel1),
        (cufile.get_stats_l2, cufile.StatsLevel2),
        (cufile.get_stats_l3, cufile.StatsLevel3),
    ):
        stats = cls()
        attempt(call.__name__, lambda: call(stats.ptr))  # noqa: B023
    attempt("get_bar_size_in_kb", lambda: cufile.get_bar_size_in_kb(0))
    attempt("driver_close", cufile.driver_close)


main(globals())
