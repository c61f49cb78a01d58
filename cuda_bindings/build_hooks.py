"""The build backend: scikit-build-core, with the settings that all compiled components share."""

from scikit_build_core import build as _backend
from scikit_build_core.build import *  # noqa: F403

from _build_shared import cmake_settings
from generator.toolkit import Toolkit


def _settings(config_settings: dict[str, str] | None) -> dict[str, str]:
    toolkit = Toolkit.find()
    return cmake_settings(config_settings, f"CUDA {toolkit.version} at {toolkit.root}")


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    return _backend.build_wheel(wheel_directory, _settings(config_settings), metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    return _backend.build_editable(wheel_directory, _settings(config_settings), metadata_directory)
