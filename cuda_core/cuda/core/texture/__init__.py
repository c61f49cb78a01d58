"""Opaque arrays, and the texture and surface objects through which kernels use them."""

from cuda.core.texture._arrays import MipmappedArray, MipmappedArrayOptions, OpaqueArray, OpaqueArrayOptions
from cuda.core.texture._objects import SurfaceObject, TextureObject, TextureObjectOptions
from cuda.core.texture._resource import ResourceDescriptor

__all__ = [
    "MipmappedArray",
    "MipmappedArrayOptions",
    "OpaqueArray",
    "OpaqueArrayOptions",
    "ResourceDescriptor",
    "SurfaceObject",
    "TextureObject",
    "TextureObjectOptions",
]
