"""Surfaces of label maps, and their ends cut for flow simulation."""

from tubule.meshing.surface import surface_of

__all__ = ["surface_of"]
