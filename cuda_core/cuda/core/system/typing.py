"""The enumerations of cuda.core.system. A plain string does for any member of a StrEnum."""

from enum import IntEnum, StrEnum

from cuda.bindings.nvml import FieldId as FieldId


class AddressingMode(StrEnum):
    """How the GPU reaches memory that the system allocated."""

    ATS = "ats"
    HMM = "hmm"


class AffinityScope(StrEnum):
    """Whether affinity is judged by NUMA node or by processor socket."""

    NODE = "node"
    SOCKET = "socket"


class ClockId(StrEnum):
    """Which figure of a clock is wanted."""

    CURRENT = "current"
    CUSTOMER_BOOST_MAX = "customer_boost_max"


class ClockType(StrEnum):
    """A clock domain."""

    GRAPHICS = "graphics"
    MEMORY = "memory"
    SM = "sm"
    VIDEO = "video"


class ClocksEventReasons(StrEnum):
    """Why the clocks are below their maximum."""

    APPLICATIONS_CLOCKS_SETTING = "applications_clocks_setting"
    BOARD_LIMIT = "board_limit"
    DISPLAY_CLOCK_SETTING = "display_clock_setting"
    GPU_IDLE = "gpu_idle"
    HW_POWER_BRAKE_SLOWDOWN = "hw_power_brake_slowdown"
    HW_SLOWDOWN = "hw_slowdown"
    HW_THERMAL_SLOWDOWN = "hw_thermal_slowdown"
    NONE = "none"
    RELIABILITY = "reliability"
    SW_POWER_CAP = "sw_power_cap"
    SW_THERMAL_SLOWDOWN = "sw_thermal_slowdown"
    SYNC_BOOST = "sync_boost"


class CoolerControl(StrEnum):
    """How a cooler can be driven."""

    TOGGLE = "toggle"
    VARIABLE = "variable"


class CoolerTarget(StrEnum):
    """What a cooler cools."""

    GPU = "gpu"
    MEMORY = "memory"
    NONE = "none"
    POWER_SUPPLY = "power_supply"


class DeviceArch(IntEnum):
    """A generation of GPUs. Later ones compare greater."""

    KEPLER = 2
    MAXWELL = 3
    PASCAL = 4
    VOLTA = 5
    TURING = 6
    AMPERE = 7
    ADA = 8
    HOPPER = 9
    BLACKWELL = 10
    UNKNOWN = 0xFFFFFFFF


class EventType(StrEnum):
    """What can happen to a device."""

    CLOCK = "clock"
    DOUBLE_BIT_ECC_ERROR = "double_bit_ecc_error"
    DRAM_RETIREMENT_EVENT = "dram_retirement_event"
    DRAM_RETIREMENT_FAILURE = "dram_retirement_failure"
    FATAL_POISON_ERROR = "fatal_poison_error"
    GPU_RECOVERY_ACTION = "gpu_recovery_action"
    GPU_UNAVAILABLE_ERROR = "gpu_unavailable_error"
    MIG_CONFIG_CHANGE = "mig_config_change"
    NONE = "none"
    NON_FATAL_POISON_ERROR = "non_fatal_poison_error"
    POWER_SOURCE_CHANGE = "power_source_change"
    PSTATE = "pstate"
    SINGLE_BIT_ECC_ERROR = "single_bit_ecc_error"
    SINGLE_BIT_ECC_ERROR_STORM = "single_bit_ecc_error_storm"
    XID_CRITICAL_ERROR = "xid_critical_error"


class FanControlPolicy(StrEnum):
    """What sets a fan's speed."""

    MANUAL = "manual"
    TEMPERATURE_CONTROLLED = "temperature_controlled"


class GpuP2PCapsIndex(StrEnum):
    """An ability of one GPU towards another."""

    ATOMICS = "atomics"
    NVLINK = "nvlink"
    PCI = "pci"
    PROP = "prop"
    READ = "read"
    UNKNOWN = "unknown"
    WRITE = "write"


class GpuP2PStatus(StrEnum):
    """Whether two GPUs have an ability, or why not."""

    CHIPSET_NOT_SUPPORTED = "chipset not supported"
    DISABLED_BY_REGKEY = "disabled by regkey"
    GPU_NOT_SUPPORTED = "GPU not supported"
    IOH_TOPOLOGY_NOT_SUPPORTED = "IOH topology not supported"
    NOT_SUPPORTED = "not supported"
    OK = "ok"
    UNKNOWN = "unknown"


class GpuTopologyLevel(StrEnum):
    """The smallest part of the machine that holds both of two GPUs."""

    HOSTBRIDGE = "hostbridge"
    INTERNAL = "internal"
    MULTIPLE = "multiple"
    NODE = "node"
    SINGLE = "single"
    SYSTEM = "system"


class InforomObject(StrEnum):
    """A section of the board's InfoROM."""

    DEN = "den"
    ECC = "ecc"
    OEM = "oem"
    POWER = "power"


class SystemEventType(StrEnum):
    """What can happen between a GPU and the driver."""

    BIND = "bind"
    UNBIND = "unbind"


class TemperatureThresholds(StrEnum):
    """A temperature at which the GPU acts."""

    ACOUSTIC_CURR = "acoustic_curr"
    ACOUSTIC_MAX = "acoustic_max"
    ACOUSTIC_MIN = "acoustic_min"
    GPS_CURR = "gps_curr"
    GPU_MAX = "gpu_max"
    MEM_MAX = "mem_max"
    SHUTDOWN = "shutdown"
    SLOWDOWN = "slowdown"


class ThermalController(StrEnum):
    """The chip behind a temperature sensor."""

    ADM1032 = "adm1032"
    ADT7461 = "adt7461"
    ADT7473 = "adt7473"
    ADT7473S = "adt7473s"
    G781 = "g781"
    GPU_INTERNAL = "gpu_internal"
    LM64 = "lm64"
    LM89 = "lm89"
    LM99 = "lm99"
    MAX1617 = "max1617"
    MAX6649 = "max6649"
    MAX6649R = "max6649r"
    NVSYSCON_CANOAS = "nvsyscon_canoas"
    NVSYSCON_E551 = "nvsyscon_e551"
    OS = "os"
    SBMAX6649 = "sbmax6649"
    UNKNOWN = "unknown"
    VBIOSEVT = "vbiosevt"


class ThermalTarget(StrEnum):
    """What a temperature sensor measures."""

    ALL = "all"
    BOARD = "board"
    GPU = "gpu"
    MEMORY = "memory"
    NONE = "none"
    POWER_SUPPLY = "power_supply"
    VCD_BOARD = "vcd_board"
    VCD_INLET = "vcd_inlet"
    VCD_OUTLET = "vcd_outlet"
