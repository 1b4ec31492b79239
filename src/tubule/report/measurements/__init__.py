"""The page of `tubule measure`: a cohort's lesions and vessels, each on its tree, its curve and its scan."""

from tubule.report.measurements.case import PackedCase, pack_case
from tubule.report.measurements.page import write_measurements

__all__ = ["PackedCase", "pack_case", "write_measurements"]
