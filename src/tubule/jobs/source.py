"""A data set together with the options that say how to read and split it."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from tubule.dataset import Dataset, open_dataset
from tubule.errors import InputError
from tubule.io import Reading


@dataclass(frozen=True)
class Source(Reading):
    """A data set, and how to read and split it. It also takes the options of `Reading`.

    Attributes
    ----------
    path : path
        An nnU-Net raw folder, or a folder with `images/` and `labels/`.
    test : path, optional
        A fixed test set, laid out in the same way.
    split : str, optional
        The shares of training, validation and test cases, by default "6:1:3", or a file that lists them.
    groups : path, optional
        A table of cases and groups. A group is never split.
    channels : tuple of str
        The names of the images' channels, such as "CT", which decide how they are normalised.
    """

    path: Path
    test: Path | None = None
    split: str | None = None
    groups: Path | None = None
    _: KW_ONLY
    channels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("path", "test", "groups"):
            if isinstance(path := getattr(self, name), str):
                object.__setattr__(self, name, Path(path))

    @property
    def inputs(self) -> list[Path]:
        """The folders and tables that were named. `Dataset.files` has the cases' own files."""
        split = Path(self.split) if self.split and Path(self.split).is_file() else None
        return [path for path in (self.path, self.test, split, self.groups, self.names_file) if path]

    def open(self, *, labels_only: bool = False) -> Dataset:
        """Pair the files, without reading any voxels."""
        dataset = open_dataset(self.path, test=self.test, labels_only=labels_only, **self.options)
        if labels_only and dataset.problems:  # No check follows that would report them.
            raise InputError("\n".join(problem.message for problem in dataset.problems))
        return dataset

    def refuse_splitting(self, reason: str) -> None:
        """Raise an error, rather than ignore them, if options for the split were given."""
        if self.test or self.split or self.groups:
            raise InputError(f"--test, --split and --groups cannot apply: {reason}.")
