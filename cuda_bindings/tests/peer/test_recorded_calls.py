"""Every driver and NVML function passes C the same arguments as NVIDIA's, and returns the same results.

The libraries are stand-ins, so this covers the functions that are not safe to call on a real GPU too.
The runtime is linked in and refuses the stand-in driver: there, only the forms of calls are compared.
"""

import json
import subprocess

import pytest

from generator import annotations, model, tables
from generator.dialects import DIALECTS

pytestmark = pytest.mark.workspace

COUNT = 3  # Of every list.
WORDS = ", ".join(f"a{i}" for i in range(16))
STAND_IN = f"""
#include <dlfcn.h>
#include <string.h>
int (*hook)(const char *, unsigned long *);
#define F(name) int name({WORDS.replace("a", "unsigned long a")}) {{ \\
    unsigned long slots[] = {{{WORDS}}}; return hook(#name, slots); }}
int cuDriverGetVersion(int *version) {{ *version = 13050; return 0; }}
int nvmlSystemGetCudaDriverVersion(int *version) {{ *version = 13000; return 0; }}
const char *nvmlErrorString(int status) {{ return "text"; }}
"""
LOOK_UP = """
static struct { const char *name; int since; void *function; } versions[] = {ROWS};
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long flags, int *status) {
    *function = 0;
    for (int i = 0; i < sizeof versions / sizeof *versions; i++)
        if (!strcmp(name, versions[i].name) && versions[i].since <= version) *function = versions[i].function;
    return 0;
}
"""
BUILT_IN = {"cuDriverGetVersion", "nvmlSystemGetCudaDriverVersion", "nvmlErrorString", "cuGetProcAddress"}


def little(value, size):
    return value.to_bytes(size, "little").hex()


class Planner:
    """Works out from a module's table how to call each function, and which bytes C should read and write."""

    def __init__(self, library):
        self.model, self.notes = model.load(library), annotations.load(library)
        self.rows = tables.table(self.model, self.notes, DIALECTS[self.notes.dialects[0]])

    def row(self, codec):
        if codec[0] != "codec":
            return codec
        row = self.rows.get(codec[1], ("handle", None, ("Integer", 8)))  # The runtime uses cuuint64_t.
        if row[0] in ("subclass", "with_method"):
            return self.row(("codec", row[1])) if row[0] == "subclass" else row[2]
        return row

    def size(self, codec):
        match self.row(codec):
            case ("struct", _, _, _, size, *_) | (
                "Integer" | "Float" | "Boolean" | "Text" | "Bytes",
                size,
                *_,
            ):
                return size
            case ("handle", _, integer, *_):
                return integer[1]
            case ("Array", item, count, *_):
                return self.size(item) * count
            case ("enum", _):
                return 4
        return 8

    def sample(self, codec, seed):
        """A valid value's bytes, in hex."""
        match self.row(codec):
            case ("enum", members):
                return little(list(members.values())[min(1, len(members) - 1)] % 2**32, 4)
            case ("struct", _, _, _, size, _, initial, fields, *_):
                data = bytearray(size)
                for _, offset, field in reversed(fields):
                    piece = bytes.fromhex(self.sample(field, offset))
                    data[offset : offset + len(piece)] = piece
                for _, offset, field in fields:
                    if field[0] == "List" and field[2]:  # The pointer is null, so it has no items.
                        _, distance, (_, width, _), _ = field[2]
                        data[offset + distance : offset + distance + width] = bytes(width)
                data[: len(initial)] = initial
                return data.hex()
            case ("Array", item, count, *_):
                return self.sample(item, seed) * count
            case ("Text", size, _):
                return b"ab".ljust(size, b"\0").hex()
            case ("List" | "String" | "KernelArguments", *_):
                return little(0, 8)
        return little(1 if codec[0] == "Boolean" else seed % 3 + 1, self.size(codec))

    def argument(self, codec, seed):
        kind, data = self.row(codec)[0], self.sample(codec, seed)
        number = int.from_bytes(bytes.fromhex(data), "little")
        if kind in ("enum", "handle"):
            return ["new", codec[1], number]
        if kind == "struct":
            return ["struct", codec[1], data]
        if kind == "String":
            return ["plain" if codec[1] else "bytes", "text"]
        return ["plain", number]

    def calls(self):
        for name, row in self.rows.items():
            request = self.rows.get(name[1:], (None, ()))[1] if name[0] == "." else None
            if row[0] == "function" and row[1] not in BUILT_IN and request != ():
                function = self.model.declarations[row[1]]
                selectors = [s for s in row[3]["steps"] if s[0] in ("InAttribute", "OutAttribute")]
                choices = self.rows[selectors[0][4][1]][1][2] if selectors else {None: None}
                for choice in choices.items():
                    call = self.call(row[3], selectors, *choice)
                    if request:
                        self.add_request(call, request[4], len(request[4]["passed"]))
                    label = name.lstrip(".") + (f"({choice[0]})" if selectors else "")
                    yield call | {
                        "name": name.lstrip("."),
                        "label": label,
                        "symbol": function.symbol or row[1],
                    }

    def call(self, recipe, selectors, attribute, attribute_codec):
        steps = {step[2]: step for step in recipe["steps"]}
        counts = {
            part[1][1]
            for step in steps.values()
            for part in step
            if isinstance(part, tuple) and part[0] == "ParamExtent"
        }
        arguments, reads, writes = {}, [], []
        for index, (kind, name, _, codec, *more) in steps.items():
            seed = COUNT - 1 if index in counts else index
            if kind in ("InAttribute", "OutAttribute"):
                codec = (
                    ("Integer", 4, True)
                    if attribute_codec[0] == "Run"
                    else attribute_codec[:2] + attribute_codec[2:] * (attribute_codec[0] != "codec")
                )
            if kind in ("Value", "Buffer", "StructValue", "Reference", "InAttribute") or (kind, more) == (
                "Out",
                [True],
            ):
                arguments[index] = ["buffer"] if kind == "Buffer" else self.argument(codec, seed)
            if kind == "Value" and codec[0] not in ("String", "Float"):
                reads.append([name, index, None, self.size(codec)])
            elif kind in ("Reference", "InAttribute"):
                reads.append([name, index, 0, 2 if codec[0] == "Text" else self.size(codec)])
                arguments[index] = ["bytes", "ab"] if codec[0] == "Text" else arguments[index]
            elif kind == "Items":
                length = more[0][1] if more[0] and more[0][0] == "Extent" else COUNT
                arguments[index] = ["list", *(self.argument(codec, i) for i in range(length))]
                reads.append([name, index, 0, self.size(codec)])
            elif kind == "OptionValues":
                arguments[index] = ["list", *[["plain", 1]] * COUNT]
                reads.append([name, index, 0, 4])
            elif kind in ("Out", "OutOwner", "OutStruct", "OutAttribute") and codec[0] != "String":
                if self.row(codec)[0] == "struct" and (version := self.row(codec)[6]):
                    reads.append([f"{name}.version", index, 0, len(version)])
                writes.append([index, 0, self.sample(codec, seed)])
            elif kind == "OutItems":
                writes.append(
                    [index, 0, self.sample(codec, seed) * (more[0][1] if more[0][0] == "Extent" else COUNT)]
                )
            elif kind == "BorrowedItems":  # The stand-in has no array to lend, so it reports none.
                writes.append([more[0][1][1], 0, little(0, 8)])
            elif kind == "Fixed" and more[1]:  # A capacity, which C replaces with the length.
                writes.append([index, 0, little(COUNT, 4)])
            elif kind == "OutBytes":
                writes.append([index, 0, b"ab\0".hex()])
        for selector in selectors:
            arguments[selector[3][1]][2] = attribute
            if selector[5]:
                arguments[selector[5][1]] = ["plain", 4]
        if any(step[0] == "StructValue" or step[3:4] == (("Float", 4),) for step in steps.values()):
            reads = []  # Such arguments do not travel in the registers that the stand-in reports.
        return {
            "arguments": [arguments[index] for _, index in recipe["inputs"]],
            "reads": reads,
            "writes": writes,
        }

    def add_request(self, call, request, index):
        row = self.rows[request["classes"][0]]
        fields = {name: (offset, codec) for name, offset, codec in row[7]}
        call["arguments"].pop()
        call["reads"].pop()
        for name in ("version", *request["takes"].values()):
            if name in fields:
                offset, codec = fields.pop(name)
                call["reads"].append([name, index, offset, min(self.size(codec), 4)])
                given = {"Text": ["plain", "text"], "Array": ["bytes", "x" * 32]}.get(codec[0], ["plain", 1])
                call["arguments"] += [given] * (name != "version")
        call["writes"] += [[index, at, self.sample(c, at)] for at, c in fields.values() if c[0] != "List"]

    def stand_in(self):
        functions = tables.bound_functions(self.model, self.notes)
        symbols = sorted({f.symbol or f.name for f in functions if f.name not in BUILT_IN})
        source = STAND_IN + "".join(f"F({symbol})\n" for symbol in symbols)
        if self.notes.name == "driver":
            entries = sorted(
                (int(f.since.split(".")[0]) * 1000 + int(f.since.split(".")[1]) * 10, f.symbol or f.name)
                for f in functions
                if f.name != "cuGetProcAddress"
            )
            rows = "".join(f'{{"{symbol.split("_v")[0]}", {since}, {symbol}}},' for since, symbol in entries)
            source += LOOK_UP.replace("ROWS", rows)
        return source


KNOWN = {
    "driver": [
        r"\w+ passed #1 (callback|callbackFunc|fn|userData)",  # NVIDIA's wraps callbacks to take the GIL.
        "cuDeviceGetLuid ",  # NVIDIA's cuts the eight bytes at the first zero.
        # NVIDIA's takes or gives one item where C has an array.
        "cuMemBatchDecompressAsync|cuMemGetLocationInfo|cuGraphics(Map|Unmap)Resources|cuTexRef.etBorderColor",
    ],
    "runtime": [
        "cudaMemGetLocationInfo|cudaGraphics(Map|Unmap)Resources",  # Likewise.
        "cuda(Stream|GraphKernelNode)SetAttribute",  # NVIDIA's takes only an alias of the declared union.
        "cudaVDPAUSetVDPAUDevice",  # NVIDIA's answers "not supported" itself.
    ],
    "nvml": [
        "device_get_gpu_fabric_info_v4 #1 returned cliques",  # NVIDIA's gives only the first.
        "device_get_gsp_firmware_version #1 returned",  # NVIDIA's returns the first character's code.
        "device_set_nvlink_device_low_power_threshold passed",  # NVIDIA's passes an uninitialised value.
        "device_get_vgpu_type_supported_placements .* mode",  # NVIDIA's ignores the argument.
        r"(device_get_gpu|gpu_instance_get_compute)_instances ",  # NVIDIA's asks another function first.
        # NVIDIA's does not clear its buffers, and the stand-in does not fill them to the end.
        r"\w+ #1 returned (placement_ids|vgpu_type_ids|vgpu_instances)",
        "(vgpu_type_get_(class|name)|vgpu_instance_get_gpu_pci_id) #1",
    ],
}


@pytest.mark.parametrize("library", KNOWN)
def test_calls_agree_with_nvidia(compare, tmp_path, library):
    soname, replaced = ("libnvidia-ml.so.1", "nvml") if library == "nvml" else ("libcuda.so.1", "driver")
    calls = list(Planner(library).calls())
    (tmp_path / "plan.json").write_text(json.dumps(calls))
    command = ["cc", "-xc", "-", "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", tmp_path / soname]
    subprocess.run(command, input=Planner(replaced).stand_in(), text=True, check=True)
    ours = compare(
        "recorded_calls.py",
        "replay",
        library,
        tmp_path / soname,
        tmp_path / "plan.json",
        known=KNOWN[library],
    )
    assert [call["label"] for call in calls if "returned" not in ours[f"{call['label']} #1"]] == []
