"""Builds, tests and releases the components' packages. docs/releasing.md is the manual."""
