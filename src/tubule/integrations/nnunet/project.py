"""An nnU-Net project on disk: its plans, splits and results. Nothing here imports nnU-Net."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from tubule.errors import InputError
from tubule.integrations.nnunet.folds import Fold, FoldFolder
from tubule.integrations.nnunet.records import RUN_RECORD, refuse_changes
from tubule.integrations.nnunet.settings import KEY, Settings
from tubule.io import read_json, write_text
from tubule.planning.parents import resolve

TRAINER = "TubuleTrainer"
DEFAULT_PLANS = "nnUNetPlans"
_OWN_DATASET = "Dataset001_Tubule"
_SHIM = Path(__file__).parent / "shim"
_SHAPES_TRAINING = ("patch_size", "batch_size", "batch_dice", "spacing", "architecture", "previous_stage")

Splits = list[dict[str, list[str]]]


def locate_dataset(given: Path) -> Path:
    """Return the folder itself, or the one in nnU-Net's folders that has this name or number."""
    if given.exists():
        return given
    pattern = f"Dataset{int(given.name):03d}_" if given.name.isdecimal() else None
    for variable in ("nnUNet_raw", "nnUNet_preprocessed"):
        root = Path(os.environ.get(variable) or given)
        for folder in sorted(root.iterdir()) if root.is_dir() else ():
            if folder.name.startswith(pattern) if pattern else folder.name == str(given):
                return folder
    raise InputError(f"{given} does not exist.")


def refuse_regions(dataset_json: dict[str, Any], source: object) -> None:
    """Raise an error if the labels are nnU-Net's overlapping regions."""
    for name, value in dataset_json["labels"].items():
        if isinstance(value, list | tuple) and len(value) > 1:
            raise InputError(
                f"{source} makes {name!r} a region of the labels {list(value)}. The paper's losses "
                "are defined for classes that exclude each other, and have no formulas for regions. "
                "Declare one value per class."
            )


def training_identity(configuration: dict[str, Any]) -> dict[str, Any]:
    """Pick from a resolved configuration what must stay the same once it has been trained."""
    block = configuration.get(KEY, {})
    settings = asdict(Settings.stored(block["settings"])) if block else None
    own = {"settings": settings, "mirror": block.get("mirror")}
    return own | {key: configuration.get(key) for key in _SHAPES_TRAINING}


def read_splits(folder: Path) -> Splits | None:
    """Read a folder's splits_final.json. Without one, nnU-Net makes five folds when it first trains."""
    path = folder / "splits_final.json"
    if not path.exists():
        return None
    match splits := read_json(path):
        case [_, *_] if all(isinstance(fold, dict) and {"train", "val"} <= set(fold) for fold in splits):
            return splits
    raise InputError(f'{path} must be a list of folds, each with "train" and "val".')


def check_folds(wanted: str, splits: Splits | None) -> list[Fold]:
    """Read "0", "0,2", "each" or "all" (one model on all cases), and refuse a fold that the splits lack."""
    known: list[Fold] = list(range(5 if splits is None else len(splits)))
    if wanted == "each":
        return known
    folds: list[Fold] = [int(word) if word.isdecimal() else word for word in wanted.replace(",", " ").split()]
    if not folds or set(folds) - {*known, "all"}:
        raise InputError(f"fold is {wanted!r}, but must be each, all, or among {', '.join(map(str, known))}.")
    return folds


@dataclass(frozen=True)
class Project:
    """One plans file of a preprocessed data set, and the folder that `nnUNet_results` names."""

    plans_file: Path
    results: Path
    raw: Path | None = None

    @classmethod
    def find(cls, dataset: Path, plans: str | None = None) -> "Project | None":
        """Look for a data set's plans, given by name or by path, where nnU-Net keeps them."""
        dataset = dataset.resolve()
        roots = [os.environ.get("nnUNet_preprocessed"), dataset.parent.parent / "nnUNet_preprocessed"]
        folders = [*(Path(root, dataset.name) for root in roots if root), dataset]
        if plans and plans.lower().endswith(".json"):
            candidates = [Path(plans)]
        else:
            candidates = [folder / f"{plans or DEFAULT_PLANS}.json" for folder in folders]
        found = next((path for path in candidates if path.is_file()), None)
        if found is None and plans:
            raise InputError(f"found no plans {plans}: looked for {', '.join(map(str, candidates))}.")
        if found is None:
            # Planning with a residual-encoder preset writes its own file and no default one.
            presets = sorted(path for folder in folders for path in folder.glob("nnUNet*Plans.json"))
            if len({path.name for path in presets}) > 1:
                raise InputError(
                    f"there are several plans: {', '.join(p.stem for p in presets)}. Pick one with --plans."
                )
            found = presets[0] if presets else None
        if found is None:
            return None
        found = found.resolve()
        results = os.environ.get("nnUNet_results") or found.parent.parent.parent / "nnUNet_results"
        return cls(found, Path(results).resolve(), dataset)

    @property
    def folder(self) -> Path:
        """The data set's folder in `nnUNet_preprocessed`."""
        return self.plans_file.parent

    def plans(self) -> dict[str, Any]:
        """Read the plans."""
        plans = read_json(self.plans_file)
        needed = {"configurations", "dataset_name", "plans_name", "transpose_forward", "image_reader_writer"}
        if not isinstance(plans, dict) or not needed <= set(plans):
            raise InputError(f"{self.plans_file} is not an nnU-Net plans file.")
        return plans

    def configuration(self, name: str) -> dict[str, Any]:
        """Read one configuration, with all that it inherits."""
        return resolve(self.plans(), name)

    def default_parent(self) -> str:
        """Return 3d_fullres, or 2d where the images are flat."""
        return "3d_fullres" if "3d_fullres" in self.plans()["configurations"] else "2d"

    def description(self) -> dict[str, Any]:
        """Read dataset.json: nnU-Net's copy beside the plans, or else the raw folder's."""
        path = self.folder / "dataset.json"
        path = path if path.exists() or self.raw is None else self.raw / path.name
        description = read_json(path)
        if not isinstance(description, dict) or not isinstance(description.get("labels"), dict):
            raise InputError(f'{path} has no "labels", so it is not the dataset.json of nnU-Net 2.')
        refuse_regions(description, path)
        return description

    def network_ends(self) -> tuple[int, int]:
        """Return the number of image channels, and that of the classes with the background."""
        description = self.description()
        channels = description.get("channel_names") or description["modality"]
        return len(channels), len(description["labels"].keys() - {"ignore"})

    def folds(self, wanted: str) -> list[Fold]:
        """Return the folds that `wanted` names; see `check_folds`."""
        return check_folds(wanted, read_splits(self.folder))

    def model_folder(self, name: str) -> Path:
        """Return where nnU-Net puts the folds of a configuration."""
        plans = self.plans()
        return self.results / plans["dataset_name"] / f"{TRAINER}__{plans['plans_name']}__{name}"

    def fold(self, name: str, fold: Fold) -> FoldFolder:
        """Return the folder of one fold of a configuration."""
        return FoldFolder(self.model_folder(name), fold)

    def add(self, configurations: dict[str, dict[str, Any]]) -> None:
        """Put configurations into the plans. One that has been trained, or is not Tubule's, never changes."""
        with FileLock(self.folder / ".plans.lock"):
            plans = self.plans()
            updated = plans | {"configurations": plans["configurations"] | configurations}
            for name in set(configurations) & set(plans["configurations"]):
                if KEY not in plans["configurations"][name]:
                    raise InputError(
                        f"{self.plans_file} has a configuration {name!r} already. Pick another --name."
                    )
                if any(fold.begun for fold in FoldFolder.all_in(self.model_folder(name))):
                    before, now = (training_identity(resolve(each, name)) for each in (plans, updated))
                    remedy = "Pick another --name, or delete that folder."
                    refuse_changes(before, now, source=self.model_folder(name), remedy=remedy)
            write_text(self.plans_file, json.dumps(updated, indent=4))  # As nnU-Net writes it.

    def environment(self) -> dict[str, str]:
        """Return the variables under which stock nnU-Net finds this project and Tubule's trainer."""
        others = [path for path in os.environ.get("nnUNet_extTrainer", "").split(os.pathsep) if path]
        return {
            "nnUNet_preprocessed": str(self.folder.parent),
            "nnUNet_results": str(self.results),
            "nnUNet_extTrainer": os.pathsep.join(dict.fromkeys([str(_SHIM), *others])),
        }


def project_in(out: Path) -> Project:
    """Return the nnU-Net project inside the folder of a run."""
    root = out.resolve() / "nnunet"
    plans = root / "nnUNet_preprocessed" / _OWN_DATASET / f"{DEFAULT_PLANS}.json"
    return Project(plans, root / "nnUNet_results", root / "nnUNet_raw" / _OWN_DATASET)


def only_model(path: Path) -> Path:
    """Return the one model's folder in the folder of a run. Any other path is returned as it is."""
    if not (path / RUN_RECORD).exists():
        return path
    results = project_in(path).results
    if len(models := sorted(results.glob("*/*/"))) != 1:
        raise InputError(f"{path} holds {len(models)} models, in {results}. Give the folder of one.")
    return models[0]


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for a while. They are nnU-Net's only way to be told its folders."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
