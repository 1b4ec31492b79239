"""Predict one case: from its image files to its label file and the files that go with it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tubule import io
from tubule.errors import InputError
from tubule.execution.stages import Progress, silent
from tubule.integrations.nnunet.records import digest_files
from tubule.io.probabilities import probabilities_path, write_probabilities
from tubule.jobs.predict.predictor import Predictor
from tubule.jobs.predict.record import CaseRecord
from tubule.refining import Refined
from tubule.refining.storage import changes_path, write_changes
from tubule.volume import Image


@dataclass(frozen=True)
class ScanFiles:
    """A case's images, one for each channel, and where its labels go."""

    name: str
    images: tuple[Path, ...]
    labels: Path

    def digest(self) -> str:
        """Hash the images; of a DICOM series, every file."""
        parts = [
            part for path in self.images for part in (sorted(path.iterdir()) if path.is_dir() else [path])
        ]
        return digest_files(filter(Path.is_file, parts))


@dataclass(frozen=True)
class Delivery:
    """How cases are read and what is written for each. `origin` is the predictor's; see `predict` for the rest."""

    origin: dict[str, object]
    spacing: list[float] | None
    probabilities: bool
    unrefined: Path | None
    read: Callable[[str], Image] | None
    overwrite: bool
    refresh: bool

    @property
    def wanted(self) -> set[str]:
        """The roles of the files to write."""
        asked = {
            "probabilities": self.probabilities,
            "unrefined": self.unrefined,
            "changes": self.origin["refining"],
        }
        return {"labels", *filter(asked.get, asked)}

    def files(self, case: ScanFiles) -> dict[str, Path]:
        """Return the files that a case may have, by role."""
        labels = case.labels
        files = {
            "labels": labels,
            "probabilities": probabilities_path(labels),
            "changes": changes_path(labels),
        }
        return files | ({"unrefined": self.unrefined / labels.name} if self.unrefined else {})

    def predict(self, predictor: Predictor, case: ScanFiles, *, progress: Progress = silent) -> bool:
        """Write a case's files, unless they are finished. Returns whether it did."""
        files, wanted = self.files(case), self.wanted
        record = CaseRecord(files, self.origin | {"image": case.digest(), "spacing": self.spacing})
        if not self.overwrite and record.finished(wanted, refresh=self.refresh):
            return False
        outputs = [files[role] for role in files if role in wanted]
        with io.claiming(
            outputs, job="predict", inputs=case.images, overwrite=self.overwrite, ours=record.ours
        ):
            try:
                network = predictor.segment(
                    self.read(case.name) if self.read else io.read_image(case.images, spacing=self.spacing),
                    source=case.images[0],
                    probabilities=self.probabilities,
                    progress=lambda _, tiles: progress(f"Tiles of {case.name}", tiles),
                )
                result = predictor.refined(network, case.images[0])
            except (MemoryError, RuntimeError) as error:  # torch reports a lack of memory as a RuntimeError.
                raise InputError(f"{case.images[0]}: {str(error) or 'out of memory'}") from error
            for stale in set(record.ours) - set(outputs):
                stale.unlink(missing_ok=True)
            record.begin(wanted)
            for role, volume in (("labels", result), ("unrefined", network.volume)):
                if role in wanted:
                    io.write_labels(files[role], volume, like=volume)
            if "probabilities" in wanted:
                write_probabilities(files["probabilities"], network.probabilities, result.grid)
            if isinstance(result, Refined):
                write_changes(case.labels, result)
            record.end(wanted)
        return True
