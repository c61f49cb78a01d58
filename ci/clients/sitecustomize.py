"""numba-cuda 0.30 needs `numpy.row_stack`, which NumPy 2.5 lacks. This restores it in child processes too."""

import numpy

numpy.row_stack = numpy.vstack  # type: ignore[attr-defined]
