"""Graph, the executable form, and changes to its nodes between launches."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from cuda import core
from cuda.core._code.kernel import Kernel
from cuda.core._code.launch import LaunchConfig, launch_graph
from cuda.core._driver.api import error_for
from cuda.core._driver.bindings import call, driver, filled, require_driver
from cuda.core._driver.handle import Handle, ensure_context, within
from cuda.core._driver.options import coerce
from cuda.core._memory.buffer import Buffer
from cuda.core._queues.host_call import keep_until_done
from cuda.core._queues.stream import Event, as_stream, event_handle, stream_handle
from cuda.core.graph import _kinds, _params
from cuda.core.graph._definition import GraphDefinition
from cuda.core.graph._node import GraphNode, definition_state
from cuda.core.graph._options import GraphCompleteOptions, flag_bits
from cuda.core.graph._state import GraphState
from cuda.core.typing import IsStreamType

if TYPE_CHECKING:
    from cuda.core.graph._builder import GraphBuilder


def _explained(status: int, doing: str, result: Any, graph: GraphState, culprit: Any) -> Exception:
    """The driver's reason for refusing a graph, and the node that it blames."""
    if int(result):
        doing += ": " + result.name.removeprefix("CU_GRAPH_EXEC_UPDATE_").removeprefix(
            "CUDA_GRAPH_INSTANTIATE_"
        )
    blamed = [node for node in GraphDefinition._of(graph).nodes() if int(node.handle) == int(culprit)]
    return error_for(status, doing + (f" at {blamed[0]}" if blamed else ""))


class Replacements:
    """The owners of operands that were given to an executable directly, which the driver cannot hold for us.

    One that is replaced in turn may still be in use by the last launch, so it is dropped only after that.
    Launches of one executable run in order.
    """

    def __init__(self) -> None:
        self.owners: dict[int, object] = {}
        self.last_launch: Event | None = None

    def retire(self, nodes: Iterable[int]) -> None:
        retired = [self.owners.pop(node) for node in list(nodes) if node in self.owners]
        if retired and self.last_launch is not None:
            with within(event_handle(self.last_launch)):
                if not self.last_launch.is_done and (context := self.last_launch.context) is not None:
                    relay = context.create_stream()
                    relay.wait(self.last_launch)
                    keep_until_done(relay, retired)

    def destroy(self, executable: int) -> None:
        self.retire(self.owners)
        call(driver.cuGraphExecDestroy, executable)


class Graph:
    """A graph that is ready to launch. `graph[node]` changes one node for later launches."""

    _handle: Handle | None
    _source: GraphState | None
    _replacements: Replacements

    def __init__(self) -> None:
        raise RuntimeError("A Graph comes from GraphBuilder.complete() or GraphDefinition.instantiate()")

    @classmethod
    def _instantiate(cls, source: GraphState, context: Handle, options: GraphCompleteOptions | None) -> Graph:
        options = coerce(GraphCompleteOptions, options)
        params = filled(driver.CUDA_GRAPH_INSTANTIATE_PARAMS, flags=flag_bits(options))
        if options.upload_stream is not None:
            params.hUploadStream = int(stream_handle(options.upload_stream))
        with within(context):
            status, raw = driver.cuGraphInstantiateWithParams(source.open(), params)
        if int(status):
            raise _explained(
                int(status), "instantiating a graph", params.result_out, source, params.hErrNode_out
            )
        self = cls.__new__(cls)
        self._source, self._replacements = source, Replacements()
        self._handle = Handle(raw, self._replacements.destroy, context)
        return self

    def _open(self) -> Handle:
        if self._handle is None:
            raise RuntimeError("The Graph has been closed")
        return self._handle

    def launch(self, stream: IsStreamType) -> None:
        """Queues the whole graph on a stream."""
        launch_graph(self._open(), stream)
        if self._replacements.owners:
            self._replacements.last_launch = as_stream(stream).record()

    def upload(self, stream: IsStreamType) -> None:
        """Moves the graph to the device ahead of its first launch."""
        call(driver.cuGraphUpload, int(self._open()), int(stream_handle(stream)))

    def update(self, source: GraphBuilder | GraphDefinition) -> None:
        """Takes the parameters of every node from a graph of the same shape."""
        graph = (
            source._finished() if isinstance(source, core.graph.GraphBuilder) else definition_state(source)
        )
        with within(self._open()):
            status, info = driver.cuGraphExecUpdate(int(self._open()), graph.open())
        if int(status):
            if info is None:  # NVIDIA's bindings drop the reason.
                raise error_for(int(status), "updating a graph")
            raise _explained(int(status), "updating a graph", info.result, graph, info.errorNode)
        self._source = graph
        self._replacements.retire(self._replacements.owners)

    def __getitem__(self, node: GraphNode) -> Any:
        self._open()
        if type(node) not in VIEWS:
            raise TypeError(f"A {type(node).__name__} cannot be changed in an executable graph")
        node._open()
        view = object.__new__(VIEWS[type(node)])
        view._executable, view._node = self, node
        return view

    def close(self) -> None:
        """Lets go of the graph. Launches that are under way finish."""
        self._handle = self._source = None

    @property
    def is_closed(self) -> bool:
        """Whether `close` has been called."""
        return self._handle is None

    @property
    def handle(self) -> Any:
        """The `CUgraphExec`."""
        return driver.CUgraphExec(int(self._handle or 0))

    @property
    def id(self) -> int:
        """The number by which profilers know the executable."""
        require_driver((13, 1), "A graph's id")
        return int(call(driver.cuGraphExecGetId, int(self._open())))

    def __repr__(self) -> str:
        return f"<Graph {'closed' if self._source is None else GraphDefinition._of(self._source)._summary()}>"

    def _repr_svg_(self) -> str | None:
        """The graph that this was made from, or last updated from."""
        return None if self._source is None else GraphDefinition._of(self._source)._repr_svg_()


class ExecutableGraphNode:
    """A node of an executable graph. Its changes leave the definition, and earlier launches, as they are."""

    _executable: Graph
    _node: GraphNode

    def __init__(self) -> None:
        raise RuntimeError("An executable node comes from graph[node]")

    def _call(self, function: Callable[..., Any], *args: object) -> Any:
        with within(self._executable._open()):
            return call(function, int(self._executable._open()), self._node._open(), *args)

    def _replace(self, owners: object, function: Callable[..., Any], *args: object) -> None:
        self._call(function, *args)
        replacements, raw = self._executable._replacements, self._node._open()
        replacements.retire([raw])
        replacements.owners[raw] = owners

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._node}>"


class _Switchable(ExecutableGraphNode):
    @property
    def is_enabled(self) -> bool:
        """Whether the node will run in the next launch."""
        return bool(self._call(driver.cuGraphNodeGetEnabled))

    def enable(self) -> None:
        """Makes a disabled node run again."""
        self._call(driver.cuGraphNodeSetEnabled, 1)

    def disable(self) -> None:
        """Makes the node do nothing until it is enabled again."""
        self._call(driver.cuGraphNodeSetEnabled, 0)


class ExecutableKernelNode(_Switchable):
    """A kernel's launch, in an executable graph."""

    def update(self, *, config: LaunchConfig, kernel: Kernel, args: Iterable[object]) -> None:
        """Replaces the kernel, its configuration and all its arguments, for later launches."""
        params, packed = _params.kernel_params(config, kernel, args)
        self._replace(packed.owners, driver.cuGraphExecKernelNodeSetParams, params)


class ExecutableMemsetNode(_Switchable):
    """A fill, in an executable graph."""

    def update(
        self, *, dst: Buffer | int, value: object, width: int, height: int = 1, pitch: int = 0
    ) -> None:
        """Makes later launches fill `height` rows of `width` elements, which are `pitch` bytes apart."""
        params, owners = _params.memset_params(dst, value, width, height, pitch)
        self._replace(owners, driver.cuGraphExecMemsetNodeSetParams, params, int(ensure_context()))


class ExecutableMemcpyNode(_Switchable):
    """A copy, in an executable graph."""

    def update(self, *, dst: Buffer | int, src: Buffer | int, size: int) -> None:
        """Makes later launches copy `size` bytes from `src` to `dst`."""
        params, owners = _params.memcpy_params(dst, src, size)
        self._replace(owners, driver.cuGraphExecMemcpyNodeSetParams, params, int(ensure_context()))


class ExecutableChildGraphNode(ExecutableGraphNode):
    """An embedded graph, in an executable graph."""

    def update(self, child: GraphDefinition) -> None:
        """Takes the embedded nodes' parameters from a graph of the same shape."""
        self._call(driver.cuGraphExecChildGraphNodeSetParams, definition_state(child).open())


class ExecutableEventRecordNode(ExecutableGraphNode):
    """The record of an event, in an executable graph."""

    def update(self, event: Event) -> None:
        """Makes later launches record `event`."""
        self._replace(event_handle(event), driver.cuGraphExecEventRecordNodeSetEvent, event.handle)


class ExecutableEventWaitNode(ExecutableGraphNode):
    """A wait for an event, in an executable graph."""

    def update(self, event: Event) -> None:
        """Makes later launches wait for `event`."""
        self._replace(event_handle(event), driver.cuGraphExecEventWaitNodeSetEvent, event.handle)


class ExecutableHostCallbackNode(ExecutableGraphNode):
    """A call of a host function, in an executable graph."""

    def update(self, fn: Callable[..., object], *, user_data: object = None) -> None:
        """Makes later launches call `fn`. A ctypes function is given `user_data`."""
        params, host_call = _params.host_params(fn, user_data)
        self._replace(host_call, driver.cuGraphExecHostNodeSetParams, params)


VIEWS: dict[type, type[ExecutableGraphNode]] = {
    _kinds.KernelNode: ExecutableKernelNode,
    _kinds.MemsetNode: ExecutableMemsetNode,
    _kinds.MemcpyNode: ExecutableMemcpyNode,
    _kinds.ChildGraphNode: ExecutableChildGraphNode,
    _kinds.EventRecordNode: ExecutableEventRecordNode,
    _kinds.EventWaitNode: ExecutableEventWaitNode,
    _kinds.HostCallbackNode: ExecutableHostCallbackNode,
}
