"""Pipelines and one-line calls over Dask arrays. They only build graphs, whose tasks call cuda.compute."""
