import subprocess
import sys

import numpy as np

import tubule

AFTER_A_COMMAND = """
import sys
from contextlib import suppress
from tubule.__main__ import run
with suppress(SystemExit):
    run()
print("nibabel" in sys.modules, "pydicom" in sys.modules)
import pydicom
print(pydicom.Dataset.__name__)
"""


def test_a_command_on_nifti_loads_no_dicom_library_but_still_can(tmp_path):
    labels = np.ones((3, 3, 9), np.uint8)
    tubule.write_labels(tmp_path / "a.nii.gz", labels, tubule.Grid.from_spacing(labels.shape, (1, 1, 1)))
    command = [sys.executable, "-c", AFTER_A_COMMAND, "skeleton", tmp_path / "a.nii.gz"]
    assert subprocess.check_output(command, text=True).split()[-3:] == ["True", "False", "Dataset"]
