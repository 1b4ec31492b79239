"""Examine an install: what is there, what works, and how to mend the rest."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tubule.execution.threads import thread_count

_EXTRAS = ("train", "monai", "torchio", "dicom", "vtk", "dask")
_DEVICE_PROBE = """
import torch
names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
print(", ".join(names) or ("Apple MPS" if torch.backends.mps.is_available() else "CPU"))
"""
_KERNEL_PROBE = "from tubule.foreground import Foreground; assert Foreground.from_array([[0, 1]]).count == 1"


@dataclass
class Diagnosis:
    """What an install has, and what is wrong with it.

    Attributes
    ----------
    versions : dict
        By package, with None for a missing one.
    device : str or None
        What training would use: "CPU", "Apple MPS", or the names of the CUDA GPUs. None without torch.
    compiler : str or None
        The C compiler, if there is one that can build a Python extension, as `torch.compile` needs to.
    problems : list of str
        Each with its remedy.
    """

    system: str
    versions: dict[str, str | None] = field(default_factory=dict)
    device: str | None = None
    compiler: str | None = None
    problems: list[str] = field(default_factory=list)


def diagnose() -> Diagnosis:
    """Examine this environment. Imports run in other processes, since a broken one may crash.

    Returns
    -------
    Diagnosis
        The versions, the device, and each problem with its remedy.
    """
    system = f"Python {platform.python_version()} on {platform.platform()}, {thread_count(None)} cores"
    found = Diagnosis(system, {"tubule": _version("tubule")})
    for requirement in _requirements("tubule", _EXTRAS):
        version = found.versions[requirement.name] = _version(requirement.name)
        is_missing = version is None and requirement.marker is None
        if is_missing or (version and not requirement.specifier.contains(version, prereleases=True)):
            wanted = f"{requirement.name}{requirement.specifier}"
            found.problems.append(
                f'{requirement.name} is {version or "missing"}. Run: pip install "{wanted}"'
            )
    if error := _probe(_KERNEL_PROBE)[1]:
        found.problems.append(f"Kernels do not compile ({error}). Run: pip install --upgrade numba numpy")
    if found.versions["torch"]:
        _examine_torch(found)
    for variable in ("nnUNet_raw", "nnUNet_extTrainer"):
        for folder in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            if not Path(folder).is_dir():
                found.problems.append(
                    f"{variable} names {folder}, which is no folder. Correct it or unset it."
                )
    return found


def _examine_torch(found: Diagnosis) -> None:
    found.device, error = _probe(_DEVICE_PROBE)
    if error:
        found.problems.append(f"torch does not start ({error}). Run: pip install --force-reinstall torch")
        return
    _examine_gpu(found)
    vision = found.versions["torchvision"] = _version("torchvision")
    if (vision or found.versions["nnunetv2"]) and (error := _probe("import torchvision")[1]):
        found.problems.append(
            f"torchvision {vision or '(missing)'} does not work with torch {found.versions['torch']} ({error}), "
            "so nnU-Net cannot find trainers by name. Install both from one index, in one command: "
            "pip install --force-reinstall torch torchvision"
        )
    elif found.versions["nnunetv2"] and (error := _probe("import tubule.integrations.nnunet.trainer")[1]):
        found.problems.append(
            f"nnU-Net does not start ({error}). Run: pip install --force-reinstall nnunetv2"
        )


def _examine_gpu(found: Diagnosis) -> None:
    if found.device == "CPU" and "CUDA_VISIBLE_DEVICES" not in os.environ and _run("nvidia-smi", "-L")[0]:
        found.problems.append(
            f"The machine has an NVIDIA GPU, but torch {found.versions['torch']} cannot use it, so training would "
            "fall to the CPU. Install the build of torch for your driver's CUDA version; nvidia-smi shows it."
        )
    # Triton, which nnU-Net's torch.compile uses on CUDA, chooses its compiler in this way.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang") or "gcc"
    headers = f"-I{sysconfig.get_path('include')}"
    error = _run(*shlex.split(compiler), "-fsyntax-only", headers, "-include", "Python.h", "-xc", os.devnull)[
        1
    ]
    found.compiler = None if error else compiler
    compiles = os.environ.get("nnUNet_compile", "1").lower() in ("true", "1", "t") and os.name != "nt"  # noqa: SIM112
    if error and compiles and found.device not in ("CPU", "Apple MPS"):
        found.problems.append(
            f"On a GPU, nnU-Net needs a C compiler and Python's headers for torch.compile ({error}). "
            "Install gcc and python3-dev, or set nnUNet_compile=0 to train more slowly without them."
        )


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _requirements(package: str, extras: tuple[str, ...]) -> list[Requirement]:
    listed = map(Requirement, metadata.requires(package) or ())
    return [
        one
        for one in listed
        if not one.marker or any(one.marker.evaluate({"extra": name}) for name in extras)
    ]


def _probe(script: str) -> tuple[str | None, str | None]:
    return _run(sys.executable, "-P", "-c", script)


def _run(*command: str) -> tuple[str | None, str | None]:
    """Return the last line that a command prints, or else that of its error."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return None, f"{command[0]}: {error.strerror}"
    if done.returncode:
        return None, done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
    return done.stdout.strip().rpartition("\n")[2], None
