"""The driver, runtime and NVRTC APIs in Python's own style.

Names are snake_case, outputs are returned, counts follow from lists, and a failure raises an exception
of its own class. Handles and structs can be passed to and from the modules of the older style.
"""
