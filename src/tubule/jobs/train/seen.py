"""Which cases a network has trained on, through any number of fine-tunings."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tubule.dataset import Dataset
from tubule.dataset.facts import image_digest
from tubule.execution.workers import Workers
from tubule.integrations.nnunet.folds import FoldFolder
from tubule.integrations.nnunet.project import read_splits
from tubule.integrations.nnunet.records import FORMAT, RUN_RECORD, read_record
from tubule.io import read_json, write_json

_FOLD_DEPTH = 5
"""A fold's folder lies so many levels below that of its run."""


@dataclass(frozen=True)
class Seen:
    """Training cases, by the hashes of their images and, in an nnU-Net project, by their names.

    Attributes
    ----------
    images : frozenset of str
    names : frozenset of str
        Those of all cases that come from a project.
    unhashed : frozenset of str
        Those among the `names` whose images were not at hand.
    is_complete : bool
        False if some network in the line left no record of its cases.
    """

    images: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    unhashed: frozenset[str] = frozenset()
    is_complete: bool = True

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(
            self.images | other.images,
            self.names | other.names,
            self.unhashed | other.unhashed,
            self.is_complete and other.is_complete,
        )

    @classmethod
    def by_name(cls, names: Iterable[str]) -> "Seen":
        """Return cases of which only the names are known."""
        known = frozenset(names)
        return cls(names=known, unhashed=known)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Seen":
        """Read what `to_json` returns. Release 0.2.0 stored only the images."""
        images, names, unhashed = (frozenset(stored.get(key, ())) for key in ("images", "names", "unhashed"))
        return cls(images, names, unhashed, stored.get("complete", True))

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        sets = {"images": self.images, "names": self.names, "unhashed": self.unhashed}
        return {key: sorted(cases) for key, cases in sets.items()} | {"complete": self.is_complete}


@dataclass(frozen=True)
class Recogniser:
    """Tells which cases of a data set a network has seen.

    Attributes
    ----------
    projects : Path
        The folder of preprocessed data sets, which may hold the splits of a model from stock nnU-Net.
    groups : sequence of tuple of str
        Cases that belong together. To have seen one of them is to have seen all.
    digests : dict of str to str
        The hashes of the images so far. Others are read when they are first needed.
    keeps_names : bool
        Whether names may be stored with a model. A run keeps them out, since they may identify patients.
    """

    dataset: Dataset
    workers: Workers
    projects: Path
    groups: Sequence[tuple[str, ...]] = ()
    digests: dict[str, str] = field(default_factory=dict)
    keeps_names: bool = True

    def among(self, cases: Collection[str], seen: Seen) -> list[str]:
        """Return the `cases` that were seen. A name counts only where the images cannot be compared."""
        together = {name: group for group in self.groups for name in group}
        related = {name: together.get(name, (name,)) for name in cases}
        candidates = {name for group in related.values() for name in group}
        digests = self._digests(candidates) if seen.images else {}
        found = {name for name, digest in digests.items() if digest in seen.images}
        found |= (candidates & seen.unhashed) | ((candidates - digests.keys()) & seen.names)
        return [name for name in cases if found.intersection(related[name])]

    def by_checkpoint(self, checkpoint: str | None, *, later: Collection[Path] = ()) -> Seen:
        """Return all that a pretrained checkpoint has trained on. `later` has the folds that descend from it."""
        if checkpoint is None:
            return Seen()
        fold = FoldFolder.at(Path(checkpoint).parent)
        if fold.path in later:  # A checkpoint was put in the place of its own ancestor.
            return Seen(is_complete=False)
        return self._in_training(fold) | self.before(fold, later=later)

    def before(self, fold: FoldFolder, *, later: Collection[Path] = ()) -> Seen:
        """Return what the weights that a fold started from had trained on."""
        if "pretrained" in (stored := _stored(fold)):
            return Seen.from_json(stored["pretrained"])
        settings = read_record(fold.record)["settings"] if fold.record.exists() else {}
        return self.by_checkpoint(settings.get("pretrained"), later=[*later, fold.path])

    def note_start(self, fold: FoldFolder, checkpoint: str | None) -> None:
        """Store what a new fold inherits, so that it is known when the pretrained model is gone."""
        write_json(
            fold.seen, {"format_version": FORMAT, "pretrained": self.by_checkpoint(checkpoint).to_json()}
        )

    def note_training(self, fold: FoldFolder, cases: Collection[str]) -> None:
        """Add the cases that a fold has trained on itself, unless they are stored."""
        if "images" in _stored(fold):
            return
        digests = self._digests(cases)
        names = frozenset(cases if self.keeps_names else ())
        own = Seen(frozenset(digests.values()), names, names.difference(digests))
        inherited = self.before(fold).to_json()
        write_json(fold.seen, {"format_version": FORMAT, **own.to_json(), "pretrained": inherited})

    def _digests(self, cases: Collection[str]) -> dict[str, str]:
        with_images = [
            name for name in cases if name in self.dataset.cases and self.dataset.cases[name].images
        ]
        if unread := [name for name in with_images if name not in self.digests]:
            self.digests.update(
                self.workers.map_all("Hashing", lambda name: image_digest(self.dataset.read(name)[0]), unread)
            )
        return {name: self.digests[name] for name in with_images}

    def _in_training(self, fold: FoldFolder) -> Seen:
        """Return the cases of a fold's own training."""
        if "images" in (stored := _stored(fold)):
            return Seen.from_json(stored)
        if not fold.record.exists():
            return self._in_stock_training(fold)
        trained = read_record(fold.record)["split"]["train"]
        # The fold is unfinished, or of release 0.1.0. Then only its run has the hashes.
        run_record = fold.path.joinpath(*[os.pardir] * _FOLD_DEPTH, RUN_RECORD)
        if not run_record.exists():
            return Seen.by_name(trained)
        run = read_record(run_record)
        names = [name for name, identifier in run["identifiers"].items() if identifier in trained]
        return Seen(frozenset(run["data"][name]["image"] for name in names))

    def _in_stock_training(self, fold: FoldFolder) -> Seen:
        plans = fold.model / "plans.json"
        dataset_name = read_json(plans).get("dataset_name") if plans.exists() else None
        roots = filter(None, [self.projects, os.environ.get("nnUNet_preprocessed")])  # noqa: SIM112
        for root in roots if dataset_name else ():
            splits = read_splits(Path(root, str(dataset_name))) or []
            if splits and fold.fold == "all":
                return Seen.by_name(case for split in splits for case in (*split["train"], *split["val"]))
            if isinstance(fold.fold, int) and fold.fold < len(splits):
                return Seen.by_name(splits[fold.fold]["train"])
        return Seen(is_complete=False)


def _stored(fold: FoldFolder) -> dict[str, Any]:
    return read_record(fold.seen) if fold.seen.exists() else {}
