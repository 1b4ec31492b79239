"""Places along a centreline, in the terms that scoring and refining share."""

from tubule.findings.finding import KINDS, Finding, Kind
from tubule.findings.lookup import classes_at, nearest
from tubule.findings.stretches import Stretches, grouped
from tubule.findings.walk import Walk

__all__ = ["KINDS", "Finding", "Kind", "Stretches", "Walk", "classes_at", "grouped", "nearest"]
