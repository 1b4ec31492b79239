"""What a trained model's folder says: its folds, plans and classes, and how its training files were stored."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError
from tubule.geometry.turning import axis_codes
from tubule.integrations.nnunet.checkpoints import read_checkpoint
from tubule.integrations.nnunet.folds import Fold, FoldFolder
from tubule.integrations.nnunet.settings import KEY
from tubule.io.images import read_grid
from tubule.planning.parents import resolve

_HEADERS_READ = 50
"""Of a larger set of training files, so many tell its usual orientation well enough."""

log = logging.getLogger("tubule")


@dataclass(frozen=True)
class ModelFiles:
    """The contents of a model's folder.

    Attributes
    ----------
    folds : list of FoldFolder
        Those that are averaged.
    checkpoints : list of Path
        One for each of them.
    first : dict
        The first checkpoint.
    plans, description : dict
        What plans.json and dataset.json hold.
    edited : list of Path
        Those of the two files that say something else than the checkpoint.
    """

    folder: Path
    folds: list[FoldFolder]
    checkpoints: list[Path]
    first: dict[str, Any]
    plans: dict[str, Any]
    description: dict[str, Any]
    edited: list[Path]

    @classmethod
    def read(cls, folder: Path, checkpoint: str, folds: Sequence[Fold]) -> "ModelFiles":
        """Open the `folds`; by default those that nnU-Net would take."""
        chosen = _chosen_folds(folder, checkpoint, folds)
        checkpoints = [fold.checkpoint(checkpoint) for fold in chosen]
        first = read_checkpoint(checkpoints[0])
        first.pop("optimizer_state", None)
        arguments = first["init_args"]
        # A later fold rewrites the folder's files, and Tubule's own checkpoints hold what they were trained with.
        is_ours = "plans" in arguments and KEY in resolve(arguments["plans"], arguments["configuration"])
        found, edited = {}, []
        for key, file in (("plans", folder / "plans.json"), ("dataset_json", folder / "dataset.json")):
            if key in arguments and (is_ours or not file.exists()):
                found[key] = arguments[key]
                continue
            found[key] = io.read_json(file)
            if _comparable(found[key]) != _comparable(arguments.get(key)):
                edited.append(file)
        plans, description = found["plans"], found["dataset_json"]
        if not isinstance(plans, dict) or arguments["configuration"] not in plans.get("configurations", ()):
            raise InputError(
                f"{folder / 'plans.json'} lacks the configuration {arguments['configuration']!r}, with which "
                f"{checkpoints[0]} was trained. Restore the file that came with the model."
            )
        if not isinstance(description, dict) or not isinstance(description.get("labels"), dict):
            raise InputError(f'{folder / "dataset.json"} has no "labels", as that of nnU-Net 2 has.')
        return cls(folder, chosen, checkpoints, first, plans, description, edited)

    @property
    def configuration_name(self) -> str:
        """The configuration that was trained, such as "3d_fullres"."""
        return self.first["init_args"]["configuration"]

    def training_orientation(self) -> str | None:
        """Return the axis codes of most training files, from those files or from what nnU-Net made of them."""
        for folder in self._folders_on_training_grids():
            files = sorted(folder.glob(f"[!.]*{self.description.get('file_ending', '.nii.gz')}"))
            codes: Counter[str | None] = Counter()
            for file in files[:: 1 + len(files) // _HEADERS_READ]:
                with suppress(InputError):
                    codes[axis_codes(read_grid(file))] += 1
            del codes[None]
            if codes:
                usual = codes.most_common(1)[0][0]
                io.mention(f"The model's training files are taken to be {usual}, as those in {folder} are.")
                return usual
        return None

    def _folders_on_training_grids(self) -> Iterator[Path]:
        """Yield the model's own folders first, since another project may have a data set of the same name."""
        yield from (fold.validation for fold in FoldFolder.all_in(self.folder))
        yield from sorted(self.folder.glob("crossval_results_folds_*/"))
        beside_results = self.folder.resolve().parent.parent.parent
        inside = {"nnUNet_preprocessed": ["gt_segmentations"], "nnUNet_raw": ["labelsTr", "imagesTr"]}
        for kind, names in inside.items():
            for root in filter(None, (str(beside_results / kind), os.environ.get(kind))):
                yield from (Path(root, self.plans["dataset_name"], name) for name in names)


def _chosen_folds(folder: Path, checkpoint: str, asked: Sequence[Fold]) -> list[FoldFolder]:
    wanted = [FoldFolder(folder, fold) for fold in dict.fromkeys(asked)] or FoldFolder.all_in(folder)
    finished = [fold for fold in wanted if fold.checkpoint(checkpoint).exists()]
    missing = [fold.path for fold in wanted if fold not in finished]
    if not finished or (asked and missing):
        raise InputError(
            f"{missing[0] if missing else folder} has no checkpoint_{checkpoint}.pth. "
            "Finish the training, or pick another with --checkpoint or --folds."
        )
    for path in missing:
        log.warning(f"{path} has no checkpoint_{checkpoint}.pth, and is left out.")
    numbered = [fold for fold in finished if fold.fold != "all"]
    if asked or not numbered:
        return finished
    if numbered != finished:
        io.mention(f"{folder / 'fold_all'} is left out, as in nnU-Net. --folds all predicts with it alone.")
    return numbered


def _comparable(content: Any) -> Any:
    """Return a checkpoint's copy of a JSON file as the file would give it."""
    plain = json.loads(io.json_text(content))
    if isinstance(plain, dict):
        plain.pop("continue_training", None)  # nnU-Net passes this switch to its trainer inside the plans.
    return plain
