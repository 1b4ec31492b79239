"""Correct a label map in the anatomy's terms: select part of the tree, and name or remove it."""

from tubule.reviewing.editor import Editor, Step

__all__ = ["Editor", "Step"]
