"""The steps from a skeleton to its vessels, sections and lesions."""

from typing import NamedTuple

import numpy as np

from tubule.measuring import caveats
from tubule.measuring.aneurysms import find_aneurysms
from tubule.measuring.dissections import Dissection, find_dissections
from tubule.measuring.lesions import Lesion, Surroundings
from tubule.measuring.lumens import Lumens
from tubule.measuring.profiles import Sections, Survey, lay_out, section_step
from tubule.measuring.spans import Spans, find_spans
from tubule.measuring.stenoses import find_occlusions, find_stenoses
from tubule.measuring.vessels import Lines, follow
from tubule.skeleton import Skeleton
from tubule.skeleton.tracing import Vessels


class Examination(NamedTuple):
    """All that the tables are made of."""

    lines: Lines
    lumens: Lumens
    spans: Spans
    sections: Sections
    dissections: list[Dissection]
    lesions: list[Lesion]


def examine(vessels: Vessels, skeleton: Skeleton) -> Examination:
    """Follow, cut and judge the vessels of `skeleton`, which is what is kept of `vessels`."""
    labels = vessels.volume.foreground
    topology = skeleton.topology
    whole = skeleton._origin[0]
    lines = follow(topology)
    # What has been cut from the skeleton is still no part of the vessels that remain.
    is_whole = len(whole.voxels) == len(skeleton.voxels)
    lumens = (
        Lumens.of(labels, skeleton, lines) if is_whole else Lumens.of(labels, whole, follow(whole.topology))
    )

    stations = lay_out(topology, lines, lumens)
    survey = Survey(stations, lumens, section_step(topology))
    dissections = find_dissections(survey, lines.legs.classes[stations.leg], skeleton.names)
    is_dissected = np.zeros(len(stations.line), bool)
    for dissection in dissections:
        is_dissected[dissection.sections] = True
        is_dissected[dissection.false_sections.min() : dissection.false_sections.max() + 1] = True
        survey.keep_apart(*stations.lumen[[dissection.sections[0], dissection.false_sections[0]]])
    survey.centre()
    spans = find_spans(lines, survey, lumens, is_path=vessels.route is not None)
    sections = survey.sections(spans.is_off)

    domes, joints = lumens.domes[stations.at_row[lumens.domes[:, 1]] >= 0].T
    sacs = zip(
        topology.centreline.places[domes],
        whole.radii[domes].tolist(),
        stations.at_row[joints].tolist(),
        strict=True,
    )
    around = Surroundings(sections, spans, lumens)
    given = (vessels.given or vessels.volume).foreground
    lesions = [*find_stenoses(around), *find_aneurysms(around, sacs), *find_occlusions(around, given)]
    for lesion in lesions:
        if is_dissected[lesion.worst]:
            lesion.doubts.add(caveats.DISSECTED)
    lesions.sort(key=lambda lesion: (bool(lesion.doubts), -np.nan_to_num(lesion.severity)))
    return Examination(lines, lumens, spans, sections, dissections, lesions)
