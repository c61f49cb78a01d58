"""The build backend: scikit-build-core, with the settings that all compiled components share."""

from scikit_build_core import build as _backend
from scikit_build_core.build import *  # noqa: F403

from _build_shared import cmake_settings


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    return _backend.build_wheel(wheel_directory, cmake_settings(config_settings), metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    return _backend.build_editable(wheel_directory, cmake_settings(config_settings), metadata_directory)
