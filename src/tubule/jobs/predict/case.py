"""Predict one case: from its image files to its label file and the files that go with it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError
from tubule.execution.stages import Progress, silent
from tubule.integrations.nnunet.records import digest_files
from tubule.io.probabilities import probabilities_path, write_probabilities
from tubule.io.writing import write_dicom_seg
from tubule.jobs.predict.old_records import OldRecord
from tubule.jobs.predict.predictor import Predictor
from tubule.refining import Refined
from tubule.refining.storage import changes_path, doubts_path, write_changes
from tubule.volume import Image

_SETTINGS = {"step", "exactness", "refining"}
"""The parts of an origin that are neither the model nor the scan."""
_ONCE_ALWAYS_OFF = ("post-processing", "orientation")
"""The parts that the origins of earlier releases lack."""


def is_dicom_seg(labels: Path) -> bool:
    """Tell whether an output is to be a DICOM segmentation."""
    return labels.suffix.lower() == ".dcm"


@dataclass(frozen=True)
class ScanFiles:
    """A case's images, one for each channel, and where its labels go."""

    name: str
    images: tuple[Path, ...]
    labels: Path

    @classmethod
    def into(cls, folder: Path, name: str, images: tuple[Path, ...]) -> "ScanFiles":
        """Return a case whose labels go into a folder, under its name and in its images' format."""
        return cls(name, images, folder / (name + io.output_ending(images[0])))

    def digest(self) -> str:
        """Hash the images; of a DICOM series, every file."""
        parts = [
            part for path in self.images for part in (sorted(path.iterdir()) if path.is_dir() else [path])
        ]
        return digest_files(filter(Path.is_file, parts))


@dataclass(frozen=True)
class Delivery:
    """How cases are read, and what is written for each.

    Attributes
    ----------
    origin : dict
        The predictor's.
    spacing, probabilities
        As in `predict`.
    unrefined : Path, optional
        A folder that also gets the network's own labels, if the delivered ones are refined.
    read : callable, optional
        Returns a case's image by its name, in the place of `read_image`.
    refresh : bool
        Predict again, and do not refuse, what was finished with another step, exactness or atlas.
    """

    origin: dict[str, object]
    spacing: list[float] | None = None
    probabilities: bool = False
    unrefined: Path | None = None
    read: Callable[[str], Image] | None = None
    refresh: bool = False

    def wanted(self, case: ScanFiles) -> dict[str, Path]:
        """Return the files to write, by role."""
        roles = {"labels"}
        if self.probabilities:
            roles.add("probabilities")
        if self.origin["refining"]:
            roles |= {"changes", "doubts", "unrefined"}
        return {role: path for role, path in self._possible(case).items() if role in roles}

    def outputs(self, cases: Iterable[ScanFiles]) -> list[Path]:
        """Return every file that may be written or deleted for some cases."""
        return [path for case in cases for path in self._possible(case).values()]

    def predict(
        self, predictor: Predictor, claim: io.Claim, case: ScanFiles, *, progress: Progress = silent
    ) -> bool:
        """Write a case's files, unless they are finished. Returns whether it did."""
        files = self.wanted(case)
        origin = self.origin | {"image": case.digest(), "spacing": self.spacing}
        old_record = self._migrate(claim, case)
        if not claim.overwrite and self._is_finished(claim, case, origin, old_record):
            return False
        claim.check(files.values())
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
        with claim.writing(origin=origin, sweep=True):
            if is_dicom_seg(case.labels):
                write_dicom_seg(case.labels, result, case.images[0], automatic=True)
            else:
                io.write_labels(case.labels, result, like=result)
            if "unrefined" in files:
                io.write_labels(files["unrefined"], network.volume, like=network.volume)
            if isinstance(result, Refined):
                write_changes(case.labels, result)
        if "probabilities" in files:  # They are large, and a full disk should not cost the labels.
            with claim.writing(adding_to=case.labels):
                write_probabilities(files["probabilities"], network.probabilities, result.grid)
        return True

    def _possible(self, case: ScanFiles) -> dict[str, Path]:
        files = {
            "labels": case.labels,
            "probabilities": probabilities_path(case.labels),
            "changes": changes_path(case.labels),
            "doubts": doubts_path(case.labels),
        }
        if self.unrefined:
            files["unrefined"] = self.unrefined / case.labels.name
        return files

    def _migrate(self, claim: io.Claim, case: ScanFiles) -> OldRecord | None:
        """Move what an earlier release's record proves into the manifest. Return a record that proves nothing."""
        record = None if claim.lists(case.labels) else OldRecord.of(case.labels)
        if record and (unchanged := record.unchanged(self._possible(case))):
            claim.adopt(unchanged, origin=record.origin)
            if case.labels in unchanged:
                return None
        return record

    def _is_finished(
        self, claim: io.Claim, case: ScanFiles, origin: dict[str, Any], old_record: OldRecord | None
    ) -> bool:
        # The points for Slicer only repeat the list of changes, and release 0.2.0 wrote none.
        needed = [path for role, path in self.wanted(case).items() if role != "doubts"]
        if result := claim.result(case.labels):
            return self._is_same(case, result.origin or {}, origin) and claim.is_whole(result, needed)
        if not (old_record and case.labels.exists()):
            return False
        if old_record.hashes:
            raise InputError(
                f"{case.labels} was changed after it was predicted. "
                "Move it away, choose another output, or give --overwrite."
            )
        return self._is_same(case, old_record.origin, origin) and needed == [case.labels]

    def _is_same(self, case: ScanFiles, before: dict[str, Any], now: dict[str, Any]) -> bool:
        """Compare two origins. Raise an error if predicting would replace another result than was asked for."""
        before = dict.fromkeys(_ONCE_ALWAYS_OFF) | before
        changed = [key for key, value in before.items() if now.get(key) != value]
        if changed and not (self.refresh and _SETTINGS.issuperset(changed)):
            raise InputError(
                f"{case.labels} came from another {' and '.join(changed)}. Give --overwrite, or another -o."
            )
        return not changed
