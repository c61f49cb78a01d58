"""The NVIDIA Management Library's API. A call that fails raises a subclass of `NvmlError`.

The functions below take forms of argument that an annotation cannot describe. Each prepares a struct and
calls the generated binding, whose row has a dot before its name.
"""

from __future__ import annotations

from cuda.bindings._internal import namespace as _namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__getattr__, __dir__ = _namespace.lazy(__name__, "nvml")
_row = __getattr__


def check_status(status: int) -> int:
    """Raises the exception for a status, unless that is success."""
    if status != 0:
        raise _row(".fail")("check_status", status, 0)
    return 0


def check_status_size(status: int) -> int:
    """Like `check_status`, but "insufficient size" is no error."""
    return 0 if status == _row("Return").ERROR_INSUFFICIENT_SIZE else check_status(status)


def _field_values(values: Any) -> Any:
    if isinstance(values, _row("FieldValue")):
        return values
    fields = _row("FieldValue")(len(values))
    for field, value in zip(fields, values, strict=True):
        field.field_id, field.scope_id = value if isinstance(value, tuple) else (value, 0)
    return fields


def device_get_field_values(device: int, values: Any) -> Any:
    """Fills and returns a `FieldValue`, which is given, or made from a list of ids or (id, scope) pairs."""
    fields = _field_values(values)
    if len(fields):
        _row(".device_get_field_values")(device, fields)
    return fields


def device_clear_field_values(device: int, values: Any) -> None:
    """Clears the fields of a `FieldValue`, or of a list of ids or (id, scope) pairs."""
    if len(fields := _field_values(values)):
        _row(".device_clear_field_values")(device, fields)


def device_get_handle_by_uuidv(type: int, uuid: bytes) -> int:
    """The device with a UUID, given as text or as 16 bytes according to a `UUIDType`."""
    request = _row(".nvmlUUID_v1_t")()
    request.type = type
    if type == _row("UUIDType").ASCII:
        request.value.str = uuid
    else:
        request.value.bytes = list(uuid)
    return _row(".device_get_handle_by_uuidv")(request)


def device_read_prm_counters_v1(device: int, counters: Any) -> Any:
    """Fills and returns a `PRMCounter_v1`."""
    request = _row(".nvmlPRMCounterList_v1_t")()
    request.counters = counters
    _row(".device_read_prm_counters_v1")(device, request)
    counters[:] = request.counters
    return counters


def device_read_write_prm_v1(device: int, in_data: bytes) -> tuple[int, bytes]:
    """Sends a request to a PRM register. Returns its status and the reply."""
    request = _row(".nvmlPRMTLV_v1_t")()
    request.in_data = list(in_data)
    _row(".device_read_write_prm_v1")(device, request)
    return request.status, bytes(request.out_data)


def system_event_set_wait(event_set: int, timeout_ms: int, buffer_size: int) -> Any:
    """Waits for up to `buffer_size` system events, and returns them as a `SystemEventData_v1`."""
    request = _row(".nvmlSystemEventSetWaitRequest_v1_t")()
    request.set, request.timeoutms = event_set, timeout_ms
    request.data = _row("SystemEventData_v1")(buffer_size)
    _row(".system_event_set_wait")(request)
    return request.data[: request.num_event]


def event_set_get_context_data_v1(set: int, index: int) -> bytes:
    """The payload of one context record of the last event."""
    from cuda.bindings._internal.requests import fill

    request = _row(".nvmlEventSetGetContextData_v1_t")()
    request.index = index
    fill(
        lambda: _row(".event_set_get_context_data_v1")(set, request),
        request,
        "data",
        _row("InsufficientSizeError"),
    )
    return bytes(request.data)
