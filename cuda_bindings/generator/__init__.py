"""Generates cuda.bindings.

    toolkit headers --headers.py--> model/*.api --(+ annotations/*.toml)--> tables, shims, .pxd, .pyi

The first arrow needs libclang and runs when the toolkit changes; its result is committed. The second
needs only the standard library and runs in every build.
"""
