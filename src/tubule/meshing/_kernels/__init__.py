"""The compiled loops of meshing."""
