"""Segment, name, check and measure vessels and airways, with Shape-aware Sampling on stock nnU-Net.

Names load on first use, so importing is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tubule.errors import InputError as InputError
    from tubule.io import read_image as read_image
    from tubule.io import read_labels as read_labels
    from tubule.io import write_labels as write_labels
    from tubule.jobs.export import export as export
    from tubule.jobs.export import read_probability_map as read_probability_map
    from tubule.jobs.predict import Predictor as Predictor
    from tubule.jobs.predict import predict as predict
    from tubule.jobs.run import run as run
    from tubule.measuring import measure as measure
    from tubule.metrics import betti_numbers as betti_numbers
    from tubule.metrics import evaluate as evaluate
    from tubule.planning import fdps as fdps
    from tubule.planning import fractal_dimension as fractal_dimension
    from tubule.refining import Atlas as Atlas
    from tubule.refining import refine as refine
    from tubule.skeleton import Skeleton as Skeleton
    from tubule.skeleton import skeletonize as skeletonize
    from tubule.volume import Grid as Grid
    from tubule.volume import Image as Image
    from tubule.volume import Volume as Volume

_HOMES = {
    "Atlas": "refining",
    "Grid": "volume",
    "Image": "volume",
    "InputError": "errors",
    "Predictor": "jobs.predict",
    "Skeleton": "skeleton",
    "Volume": "volume",
    "betti_numbers": "metrics",
    "evaluate": "metrics",
    "export": "jobs.export",
    "fdps": "planning",
    "fractal_dimension": "planning",
    "measure": "measuring",
    "predict": "jobs.predict",
    "read_image": "io",
    "read_labels": "io",
    "read_probability_map": "jobs.export",
    "refine": "refining",
    "run": "jobs.run",
    "skeletonize": "skeleton",
    "write_labels": "io",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("tubule")
    if name not in _HOMES:
        raise AttributeError(f"module 'tubule' has no attribute {name!r}")
    return getattr(import_module(f"tubule.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
