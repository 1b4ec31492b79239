"""Which files an export writes."""

from dataclasses import dataclass
from pathlib import Path

from tubule.errors import InputError
from tubule.io.endings import FORMATS, ending_of
from tubule.volume import Volume

SURFACES = (".stl", ".vtp", ".glb", ".gltf")
_ENDINGS = (*SURFACES, ".dcm", *(ending for ending, kind in FORMATS.items() if kind.writable))


@dataclass(frozen=True)
class Target:
    """One case: what is read, the file to write with its ending, and the files of the scan."""

    source: Path | Volume
    out: Path
    ending: str
    is_in_cohort: bool
    scan: tuple[Path, ...]

    @property
    def caps_table(self) -> Path:
        return self.out.with_name(f"{self.out.name}.caps.csv")

    @property
    def colour_tables(self) -> list[Path]:
        """ITK-SNAP takes names from no label map, and Slicer only from its own. A cohort's lie in a subfolder."""
        folder = self.out.parent / "colours" if self.is_in_cohort else self.out.parent
        endings = [".label"] if self.ending.startswith(".seg.") else [".label", ".ctbl"]
        return [folder / (self.out.name + ending) for ending in endings]

    def files(self, *, caps: bool, probabilities: bool) -> list[Path]:
        """Return every file that the case may get."""
        if caps:
            return [self.out, self.caps_table]
        return [self.out, *self.colour_tables] if self.ending in FORMATS and not probabilities else [self.out]


def output_files(out: Path, format: str | None) -> tuple[str, bool]:
    """Return the ending of the files to write, and whether `out` is a folder for them."""
    known = f"Use one of {' '.join(_ENDINGS)}"
    chosen = format and "." + format.lower().removeprefix(".")
    if chosen and chosen not in _ENDINGS:
        raise InputError(f"the format '{format}' cannot be written. {known}")
    own = None if out.is_dir() else ending_of(out) or out.suffix.lower()
    if own in _ENDINGS:
        if chosen and chosen != own:
            raise InputError(f"{out} names another format than --format {format}. Give one of the two.")
        return own, False
    if chosen:
        return chosen, True
    if own:
        raise InputError(f"{out}: its ending names no format that can be written. {known}")
    raise InputError(f"{out} is a folder, so --format must say what to write into it, such as --format stl.")
