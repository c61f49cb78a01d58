"""Exceptions about the libraries themselves. numba-cuda imports NotSupportedError from here."""


class FunctionNotFoundError(RuntimeError):
    """The installed library is too old to have a function."""


class NotSupportedError(RuntimeError):
    """The library does not exist for this platform."""
