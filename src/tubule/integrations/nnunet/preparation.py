"""nnU-Net's fingerprint, planner and preprocessor, called case by case in threads.

Its own drivers start processes that each import torch, and begin again from nothing after a kill.
"""

import io
import math
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nibabel
import numpy as np
import psutil
import torch
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.imageio.reader_writer_registry import recursive_find_reader_writer_by_name
from nnunetv2.utilities.plans_handling.plans_handler import ConfigurationManager, PlansManager

from tubule.execution.memory import reserve
from tubule.execution.workers import Workers
from tubule.integrations.nnunet.fit import pooled_quantiles
from tubule.integrations.nnunet.project import Project, environment
from tubule.integrations.nnunet.thin_vessels import keep_whole
from tubule.io import read_image, read_json, write_json

_INTENSITY_SAMPLES = 2_000_000
_QUANTILE_CASES = 8
_FINGERPRINT_BYTES, _PREPROCESSING_BYTES, _CHANNEL_BYTES = 20, 64, 24
"""The peak memory for each voxel of a case with one channel, and what each further channel adds."""
_MOST_MEMORY = 16
"""GB for all cases in progress. A job on a cluster may be allowed far less than its machine has free."""


class _Planner(ExperimentPlanner):
    def save_plans(self, plans: dict[str, Any]) -> None:
        """Leave the saving to the caller, who does it atomically."""


def plan(raw: Path, project: Project, threads: int | None) -> None:
    """Write the fingerprint and the default plans of a raw folder whose dataset.json lists its files."""
    description = read_json(raw / "dataset.json")
    reader = recursive_find_reader_writer_by_name(description["overwrite_image_reader_writer"])
    samples = _INTENSITY_SAMPLES // len(description["dataset"])

    def analyse(case: str) -> tuple[Any, ...]:
        images, labels = _raw_files(raw, description, case)
        with reserve(_bytes_needed(images, _FINGERPRINT_BYTES)):
            return DatasetFingerprintExtractor.analyze_case(images, labels, reader, samples)

    results = _within_memory(Workers(threads)).map_all("Fingerprinting", analyse, description["dataset"])
    shapes, spacings, intensities, _, kept = zip(*results.values(), strict=True)
    channels = (np.concatenate(channel) for channel in zip(*intensities, strict=True))
    statistics = dict(enumerate(map(_statistics, channels)))
    for channel, kind in enumerate(description["channel_names"].values()):
        if kind.casefold() == "ct":  # By these, prediction tells a scan with shifted intensities.
            files = (raw / case["images"][channel] for case in description["dataset"].values())
            arrays = (read_image(path).array[0] for path in islice(files, _QUANTILE_CASES))
            statistics[channel]["image_quantiles"] = pooled_quantiles(arrays)
    fingerprint = {
        "spacings": spacings,
        "shapes_after_crop": shapes,
        "median_relative_size_after_cropping": np.median(kept),
        "foreground_intensity_properties_per_channel": statistics,
    }
    write_json(project.folder / "dataset_fingerprint.json", fingerprint)
    # The planner fails if nnUNet_n_proc_DA is 0. Its trial networks need no weights.
    variables = project.environment() | {"nnUNet_raw": str(raw.parent), "nnUNet_n_proc_DA": "1"}
    with environment(variables), redirect_stdout(io.StringIO()), torch.device("meta"):
        write_json(project.plans_file, _Planner(raw.name).plan_experiment())


class _KeepingWhole(ConfigurationManager):
    """A configuration for one case, whose resampling of labels mends thin vessels and notes what it cannot."""

    def __init__(self, configuration: dict[str, Any], ignore: int | None) -> None:
        super().__init__(configuration)
        self.ignore = ignore
        self.broken: list[int] = []

    def resampling_fn_seg(self, labels: np.ndarray, shape: Any, spacing: Any, wanted: Any) -> np.ndarray:
        resampled = super().resampling_fn_seg(labels, shape, spacing, wanted)
        self.broken = keep_whole(labels[0], resampled[0], spacing, self.ignore)
        return resampled


def preprocess(raw: Path, project: Project, name: str, workers: Workers) -> dict[str, list[int]]:
    """Preprocess the cases that a configuration still lacks. Returns for each the classes that it broke."""
    description = read_json(raw / "dataset.json")
    plans = PlansManager(project.plans())
    configuration = plans.get_configuration(name)
    preprocessor = configuration.preprocessor_class(verbose=False)
    folder = project.folder / configuration.data_identifier
    folder.mkdir(exist_ok=True)

    def convert(case: str) -> list[int]:
        if (folder / f"{case}.pkl").exists():
            return []
        images, labels = _raw_files(raw, description, case)
        own = _KeepingWhole(configuration.configuration, description["labels"].get("ignore"))
        with (
            reserve(_bytes_needed(images, _PREPROCESSING_BYTES, configuration.spacing)),
            TemporaryDirectory(prefix=".partial", dir=project.folder) as scratch,
        ):
            try:
                preprocessor.run_case_save(str(Path(scratch, case)), images, labels, plans, own, description)
            except (OSError, RuntimeError) as error:  # Blosc2 reports a full disk without a cause or a path.
                raise OSError(
                    f"Cannot preprocess {case} into {folder}: {error}. Is the disk full?"
                ) from error
            for path in sorted(Path(scratch).iterdir(), key=lambda path: path.suffix == ".pkl"):
                path.replace(folder / path.name)  # The properties come last, and mark the case as done.
        return own.broken

    return _within_memory(workers).map_all("Preprocessing", convert, description["dataset"])


def _within_memory(workers: Workers) -> Workers:
    return replace(workers, memory=min(psutil.virtual_memory().available / 2e9, _MOST_MEMORY))


def _bytes_needed(images: Sequence[str], per_voxel: int, spacing: Sequence[float] | None = None) -> float:
    """Estimate from a case's header, for its own voxels or those at `spacing`, whichever are more."""
    header = nibabel.Nifti1Image.from_filename(images[0]).header
    growth = math.prod(sorted(header.get_zooms())[: len(spacing)]) / math.prod(spacing) if spacing else 1
    return (
        math.prod(header.get_data_shape()) * max(growth, 1) * (per_voxel + _CHANNEL_BYTES * (len(images) - 1))
    )


def _raw_files(raw: Path, description: dict[str, Any], case: str) -> tuple[list[str], str]:
    entry = description["dataset"][case]
    return [str(raw / path) for path in entry["images"]], str(raw / entry["label"])


def _statistics(values: np.ndarray) -> dict[str, Any]:
    names = ("min", "percentile_00_5", "median", "percentile_99_5", "max")
    percentiles = dict(zip(names, np.percentile(values, (0, 0.5, 50, 99.5, 100)).tolist(), strict=True))
    return percentiles | {"mean": float(values.mean()), "std": float(values.std())}
