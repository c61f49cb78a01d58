"""Green contexts, and the parts of a device from which they are made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index
from typing import Any, Self

from cuda import core
from cuda.core._driver.bindings import api_version, call, destroyer, driver, filled, require_driver
from cuda.core._driver.errors import CUDAError, both
from cuda.core._driver.handle import Handle, primary_context
from cuda.core._driver.options import coerce, member
from cuda.core.typing import DeviceResourcesType, WorkqueueSharingScopeType

CU_GREEN_CTX_DEFAULT_STREAM = 1
LARGEST_ALIGNMENT = 8  # in multiprocessors, on the GPUs of CUDA 12, which cannot be asked
SCOPES = list(WorkqueueSharingScopeType)  # in the order of CUdevWorkqueueConfigScope


@dataclass
class ContextOptions:
    """The multiprocessors, and perhaps the work queues, of a green context."""

    resources: DeviceResourcesType


@dataclass
class SMResourceOptions:
    """The groups to split off. `count` has an entry for each group, or is one number for one group; None
    takes as many as possible. Each other field is one value for all groups, or has an entry for each.

    `coscheduled_sm_count` is the largest cluster that must fit. With `backfill`, a group is made up to its
    count with multiprocessors that do not meet that.
    """

    count: int | Sequence[int | None] | None = None
    coscheduled_sm_count: int | Sequence[int] | None = None
    preferred_coscheduled_sm_count: int | Sequence[int] | None = None
    backfill: bool | Sequence[bool] = False

    def _groups(self) -> list[tuple[int, ...]]:
        """The four fields for each group, with 0 for None."""
        number = len(self.count) if isinstance(self.count, Sequence) else 1
        columns = [
            values if isinstance(values, Sequence) else [values] * number for values in vars(self).values()
        ]
        if not number or any(len(column) != number for column in columns):
            raise ValueError(f"count needs an entry for each group, and other sequences as many: {self}")
        groups = [tuple(index(value or 0) for value in group) for group in zip(*columns, strict=True)]
        if min(map(min, groups)) < 0:
            raise ValueError(f"A count of multiprocessors cannot be negative: {self}")
        return groups


@dataclass
class WorkqueueResourceOptions:
    """`concurrency_limit` is how many streams are expected to be busy at once. None changes nothing."""

    sharing_scope: WorkqueueSharingScopeType | str | None = None
    concurrency_limit: int | None = None

    def __post_init__(self) -> None:
        if self.sharing_scope is not None:
            self.sharing_scope = member("sharing_scope", self.sharing_scope, WorkqueueSharingScopeType)
        if self.concurrency_limit is not None and self.concurrency_limit < 1:
            raise ValueError(f"concurrency_limit must be at least 1, not {self.concurrency_limit}")


class _Resource:
    _raw: Any  # a CUdevResource
    _usable: bool

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"A {type(self).__name__} comes from Device.resources")

    @classmethod
    def _of(cls, raw: Any, usable: bool = True) -> Self:
        self = cls.__new__(cls)
        self._raw, self._usable = raw, usable
        return self

    @property
    def handle(self) -> int:
        """The address of the `CUdevResource`."""
        return self._raw.getPtr()


class SMResource(_Resource):
    """A set of multiprocessors."""

    @property
    def sm_count(self) -> int:
        """The number of multiprocessors."""
        return self._raw.sm.smCount

    @property
    def min_partition_size(self) -> int:
        """The fewest multiprocessors that a part can have. It needs a driver for CUDA 13.0."""
        require_driver((13, 0), "The smallest partition")
        return self._raw.sm.minSmPartitionSize

    @property
    def coscheduled_alignment(self) -> int:
        """How many of them are sure to be able to run one cluster."""
        require_driver((13, 0), "The alignment of a partition")
        return self._raw.sm.smCoscheduledAlignment

    @property
    def flags(self) -> int:
        """The driver's flags for this group of multiprocessors."""
        return self._raw.sm.flags

    def split(
        self, options: SMResourceOptions, *, dry_run: bool = False
    ) -> tuple[list[SMResource], SMResource]:
        """Disjoint groups, and what is left. The results of a `dry_run` only tell their sizes.

        Before CUDA 13.1 the groups must be equal, only `count` can be set, and it is rounded up.
        """
        groups = coerce(SMResourceOptions, options)._groups()
        if api_version() >= (13, 1):
            names = ("smCount", "coscheduledSmCount", "preferredCoscheduledSmCount", "flags")
            kind = driver.CU_DEV_SM_RESOURCE_GROUP_PARAMS
            params = [filled(kind, **dict(zip(names, group, strict=True))) for group in groups]
            parts, rest = call(driver.cuDevSmResourceSplit, len(groups), self._raw, 0, params)[:2]
        else:
            if len(set(groups)) > 1 or any(groups[0][1:]):
                require_driver((13, 1), "A split into unequal groups, or with co-scheduling options,")
            each = groups[0][0] or self._largest_share(len(groups))
            parts, made, rest = call(driver.cuDevSmResourceSplitByCount, len(groups), self._raw, 0, each)
            if made < len(groups):
                room = f"{self!r} has room for {made} groups of {each}, not {len(groups)}"
                # Programs look for this status, with which cuDevSmResourceSplit refuses such a split.
                raise both(ValueError, CUDAError, f"CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION: {room}")
        return [self._of(part, not dry_run) for part in parts], self._of(rest, not dry_run)

    def _largest_share(self, number: int) -> int:
        unit = (self.coscheduled_alignment or 1) if api_version() >= (13, 0) else LARGEST_ALIGNMENT
        return max(self.sm_count // number // unit, 1) * unit

    def __repr__(self) -> str:
        return f"<SMResource sm_count={self.sm_count}>"


class WorkqueueResource(_Resource):
    """How a green context gets its hardware work queues."""

    @property
    def sharing_scope(self) -> WorkqueueSharingScopeType:
        """Which other contexts may share the queues."""
        return SCOPES[int(self._raw.wqConfig.sharingScope)]

    @property
    def concurrency_limit(self) -> int:
        """How many stream-ordered workloads are expected to run at once."""
        return self._raw.wqConfig.wqConcurrencyLimit

    @property
    def device(self) -> core.Device:
        """The device that has the queues."""
        return core.Device(int(self._raw.wqConfig.device))

    def configure(self, options: WorkqueueResourceOptions) -> None:
        """Changes this object, for the contexts that are made from it later."""
        options = coerce(WorkqueueResourceOptions, options)
        if options.sharing_scope is not None:
            scope = SCOPES.index(WorkqueueSharingScopeType(options.sharing_scope))
            self._raw.wqConfig.sharingScope = driver.CUdevWorkqueueConfigScope(scope)
        if options.concurrency_limit is not None:
            self._raw.wqConfig.wqConcurrencyLimit = options.concurrency_limit

    def __repr__(self) -> str:
        return f"<WorkqueueResource {self.sharing_scope} concurrency_limit={self.concurrency_limit}>"


class DeviceResources:
    """What a device has, or what a context was given."""

    _device_id: int
    _context: Handle | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("DeviceResources come from the `resources` of a Device, Context or Stream")

    @classmethod
    def _of(cls, device_id: int, context: Handle | None) -> DeviceResources:
        self = cls.__new__(cls)
        self._device_id, self._context = device_id, context
        return self

    def _query(self, name: str) -> Any:
        kind = getattr(driver.CUdevResourceType, f"CU_DEV_RESOURCE_TYPE_{name}")
        if self._context is None:
            return call(driver.cuDeviceGetDevResource, self._device_id, kind)
        if self._context.parents is None:
            return call(driver.cuCtxGetDevResource, int(self._context), kind)
        return call(driver.cuGreenCtxGetDevResource, int(self._context.parents), kind)

    @property
    def sm(self) -> SMResource:
        """The multiprocessors, which can be split among green contexts."""
        return SMResource._of(self._query("SM"))

    @property
    def workqueue(self) -> WorkqueueResource:
        """The configuration of the work queues. It needs a driver for CUDA 13.1."""
        require_driver((13, 1), "A work queue resource")
        return WorkqueueResource._of(self._query("WORKQUEUE_CONFIG"))


def create_green_context(device_id: int, options: ContextOptions | None) -> core.Context:
    resources = [] if options is None else list(coerce(ContextOptions, options).resources or ())
    if not resources:
        raise ValueError(
            "A green context needs ContextOptions(resources=[...]), from device.resources.sm.split()"
        )
    for resource in resources:
        if not isinstance(resource, _Resource):
            raise TypeError(f"Expected an SMResource or a WorkqueueResource, got {type(resource).__name__}")
        if not resource._usable:
            raise ValueError("The result of a dry run cannot make a context")
    description = call(
        driver.cuDevResourceGenerateDesc, [resource._raw for resource in resources], len(resources)
    )
    primary = primary_context(device_id)  # Otherwise each green context would start and stop it.
    raw = call(driver.cuGreenCtxCreate, description, device_id, CU_GREEN_CTX_DEFAULT_STREAM)
    green = Handle(raw, destroyer(driver.cuGreenCtxDestroy), parents=[primary])
    return core.Context._wrap(Handle.of_context(call(driver.cuCtxFromGreenCtx, raw), device_id, green))
