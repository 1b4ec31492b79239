"""One HTML file that opens offline, made of sections. Plotting loads only when a figure is drawn.

The sections of scores are in `answer`, `details` and `ablation`, and the viewer's data in `scenes`. They are
not imported here, so that planning loads no metric and no skeleton.
"""

from tubule.report.blocks import Block, Cell, Facts, Figure, Gallery, Section, Table, Text, Viewer
from tubule.report.plan import plan_section, plan_tables, save_box_counts
from tubule.report.rendering import write_report
from tubule.report.training import record_section, training_section

__all__ = [
    "Block",
    "Cell",
    "Facts",
    "Figure",
    "Gallery",
    "Section",
    "Table",
    "Text",
    "Viewer",
    "plan_section",
    "plan_tables",
    "record_section",
    "save_box_counts",
    "training_section",
    "write_report",
]
