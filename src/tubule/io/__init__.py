"""Files: the only place that knows formats, their axis orders and their units."""

from tubule.geometry import Reorientation, axis_codes, onto_grid, to_lps, warn_if_pixels
from tubule.geometry.numbering import match_labels
from tubule.io.atomic import replacing
from tubule.io.claims import Claim, claiming
from tubule.io.endings import ENDINGS, ending_of, output_ending, writable_ending
from tubule.io.folders import case_name, label_maps, list_cases, list_images, nothing_found, pair_cases
from tubule.io.images import read_grid, read_image
from tubule.io.labels import read_labels
from tubule.io.messages import blaming, mention
from tubule.io.names import names_near, read_names
from tubule.io.outputs import file_names, refuse_overwrite
from tubule.io.reading import Reading
from tubule.io.text_input import read_json
from tubule.io.text_output import csv_text, json_text, safe_name, write_csv, write_json, write_text, xml_text
from tubule.io.writing import write_image, write_labels

__all__ = [
    "ENDINGS",
    "Claim",
    "Reading",
    "Reorientation",
    "axis_codes",
    "blaming",
    "case_name",
    "claiming",
    "csv_text",
    "ending_of",
    "file_names",
    "json_text",
    "label_maps",
    "list_cases",
    "list_images",
    "match_labels",
    "mention",
    "names_near",
    "nothing_found",
    "onto_grid",
    "output_ending",
    "pair_cases",
    "read_grid",
    "read_image",
    "read_json",
    "read_labels",
    "read_names",
    "refuse_overwrite",
    "replacing",
    "safe_name",
    "to_lps",
    "warn_if_pixels",
    "writable_ending",
    "write_csv",
    "write_image",
    "write_json",
    "write_labels",
    "write_text",
    "xml_text",
]
