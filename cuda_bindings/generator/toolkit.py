"""The toolkit that a build takes its headers and its static runtime from."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

STAND_INS = Path(__file__).parent / "stand_ins"


@dataclass(frozen=True)
class Toolkit:
    root: Path

    @classmethod
    def find(cls) -> "Toolkit":
        """The one that CUDA_HOME or CUDA_PATH names, or else the installed toolkit wheels."""
        for variable in ("CUDA_HOME", "CUDA_PATH"):
            if root := os.environ.get(variable):
                if not cls(Path(root)).includes:
                    raise SystemExit(f"{variable} is {root}, which has no include/cuda.h")
                return cls(Path(root))
        for folder in sys.path:
            for wheels in Path(folder).glob("nvidia/cu[0-9]*"):
                if cls(wheels).includes:
                    return cls(wheels)
        raise SystemExit(
            "no CUDA headers: set CUDA_HOME, or install the cuda-toolkit wheels of pyproject.toml"
        )

    @property
    def includes(self) -> list[Path]:
        for folder in (self.root / "include", *self.root.glob("targets/*/include")):
            if (folder / "cuda.h").is_file():
                return [folder, *self.root.glob("nvvm/include")]
        return []

    @property
    def version(self) -> str:
        match = re.search(rb"#define CUDA_VERSION (\d+)", (self.includes[0] / "cuda.h").read_bytes())
        if not match:
            raise SystemExit(f"{self.includes[0] / 'cuda.h'} does not define CUDA_VERSION")
        return f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}"

    @property
    def static_runtime(self) -> Path:
        for name in ("lib64/libcudart_static.a", "lib/libcudart_static.a", "lib/x64/cudart_static.lib"):
            if (path := self.includes[0].parent / name).is_file():
                return path
        raise SystemExit(f"the toolkit at {self.root} has no static CUDA runtime (cudart_static)")

    def require(self, version: str) -> None:
        if self.version != version:
            raise SystemExit(
                f"{self.includes[0] / 'cuda.h'} is CUDA {self.version}, but the API model is for CUDA "
                f"{version}. Unset CUDA_HOME and CUDA_PATH to build with the toolkit wheels, point them at a "
                f"{version} toolkit, or run `./pixiw run regenerate --toolkit {self.version}`."
            )
