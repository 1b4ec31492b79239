"""Export one case."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tubule import io
from tubule.errors import InputError, concerning
from tubule.execution.memory import reserve
from tubule.io.colour_tables import read_colours, write_colour_table
from tubule.io.content import Content
from tubule.io.formats import gltf, save, stl, vtp
from tubule.io.writing import write_dicom_seg
from tubule.jobs.export.probability_maps import WHOLE, probability_parts
from tubule.jobs.export.targets import SURFACES, Target
from tubule.meshing import surface_of
from tubule.selection import Selection
from tubule.volume import Volume
from tubule.wording import counted

_BYTES_PER_VOXEL = 300
"""For a tree of thin vessels, which has about as many points as voxels."""


@dataclass(frozen=True)
class Exported:
    """The `files` that a case got, the main one first. `caps` has the columns of their table, if they were cut."""

    files: list[Path]
    caps: dict[str, list] | None = None


@dataclass(frozen=True)
class Exporter:
    """What the cases of one export share."""

    claim: io.Claim
    reading: io.Reading
    selection: Selection
    caps: bool
    threads: int

    def probabilities(self, target: Target) -> Exported:
        """Write probabilities from 0 to 1; in PNG, which holds no fractions, as grey levels."""
        assert isinstance(target.source, Path)
        parts, grid = probability_parts(target.source, self.reading, self.selection)
        content = Content(parts, grid, denominator=WHOLE)
        with self.claim.writing(sweep=True):
            save(target.out, Content(parts.to_array("u1"), grid) if target.ending == ".png" else content)
        return Exported([target.out])

    def labels(self, target: Target) -> Exported:
        """Write the chosen classes in the target's format."""
        source = target.source if isinstance(target.source, Path) else None
        volume = self.reading.labels(target.source) if isinstance(target.source, Path) else target.source
        colours = read_colours([source, self.reading.names_file], volume.names)
        with concerning(source or "the volume"), self.claim.writing(sweep=True):
            chosen = self.selection.apply(volume)
            if volume.foreground.count and not chosen.foreground.count:
                raise InputError("it has none of the chosen classes.")
            if target.ending in SURFACES:
                with reserve(_BYTES_PER_VOXEL * chosen.foreground.count):
                    return self._surface(target, chosen, colours)
            if target.ending == ".dcm":
                write_dicom_seg(
                    target.out, chosen, target.scan[0], colours=colours, resample=self.reading.resample
                )
                return Exported([target.out])
            return self._label_map(target, chosen, colours)

    def _label_map(self, target: Target, volume: Volume, colours: Mapping[int, str]) -> Exported:
        if target.scan:
            grid = io.read_grid(target.scan[0])
            sources = ("the label map", target.scan[0])
            volume = io.onto_grid(volume, grid, resample=self.reading.resample, sources=sources)
        io.write_labels(target.out, volume, volume, colours=colours)
        tables = target.colour_tables if volume.names else []
        classes = sorted({*volume.names, *volume.foreground.classes.tolist()})
        for path in tables:
            write_colour_table(path, classes, volume.names, colours)
        return Exported([target.out, *tables])

    def _surface(self, target: Target, volume: Volume, colours: Mapping[int, str]) -> Exported:
        if not volume.foreground.count:
            raise InputError("it is empty, so it has no surface.")
        io.warn_if_pixels([volume.grid])
        if target.ending in (".glb", ".gltf"):
            parts = volume.foreground.by_class().items()
            meshes = {value: surface_of(replace(volume, foreground=part)) for value, part in parts}
            gltf.write(target.out, meshes, volume.names, colours)
            return Exported([target.out])
        mesh, result = surface_of(volume), Exported([target.out])
        if self.caps:
            from tubule.meshing.caps import with_caps  # It loads SciPy and the skeleton.

            mesh, table, uncut = with_caps(mesh, volume, threads=self.threads)
            io.write_csv(target.caps_table, list(table), zip(*table.values(), strict=True))
            result = Exported([target.out, target.caps_table], table)
            if len(uncut):
                place = ", ".join(f"{value:.1f}" for value in uncut[0])
                logging.getLogger("tubule").warning(
                    f"{target.out}: the wall keeps {counted(len(uncut), 'end')} without a cap, as a sac or "
                    f"too short to cut. The widest is at ({place}) in LPS."
                )
        if target.ending == ".stl":
            stl.write(target.out, mesh)
        else:
            vtp.write(target.out, mesh, volume.names, colours)
        return result
