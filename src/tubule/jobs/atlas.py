"""`tubule atlas`: learn an atlas from a folder of label maps."""

from dataclasses import replace
from pathlib import Path

from tubule import io
from tubule.errors import InputError, concerning
from tubule.execution.stages import Progress, silent
from tubule.execution.workers import Workers
from tubule.geometry.numbering import numbering_by_name, with_names
from tubule.io.atomic import PathLike
from tubule.io.names import declaration_near, read_declared
from tubule.io.probabilities import find_probabilities, read_probabilities
from tubule.probabilities import Probabilities
from tubule.refining import Atlas
from tubule.volume import Volume


def learn_atlas(
    labels: PathLike,
    out: PathLike,
    *,
    predictions: PathLike | None = None,
    reading: io.Reading | None = None,
    seed: int = 0,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Progress = silent,
) -> Atlas:
    """Do what `tubule atlas` does.

    Parameters
    ----------
    labels : path
        A folder of label maps of one anatomy.
    out : path
        The atlas's file.
    predictions : path, optional
        A folder with a model's labels for some or all of the cases, under their names. Probabilities that lie
        beside them are used too.
    seed : int
        The same seed gives the same atlas.
    reading, overwrite, threads, progress
        As in `tubule.jobs.skeleton.skeletonize_files`.

    Returns
    -------
    Atlas
        The one that was written.
    """
    labels, out = Path(labels), Path(out)
    truths = io.label_maps(labels)
    made = io.pair_cases(truths, io.label_maps(Path(predictions))) if predictions else {}
    if predictions and not made:
        raise InputError(
            f"no file in {predictions} is named like one in {labels}, such as {next(iter(truths))}."
        )
    given = reading or io.Reading()
    reading = given.for_cohort(labels, truths)
    declared = declaration_near(labels)
    predicted = given.near(predictions) if predictions else given
    if ignore := read_declared(declared).ignore if declared else None:
        io.mention(f"Class {ignore} is left out, since {declared} says to ignore it.")

    def read(name: str) -> tuple[Volume, Volume | None, Probabilities | None]:
        truth = reading.labels(truths[name])
        truth = replace(truth, foreground=truth.foreground.without(ignore))
        if name not in made:
            return truth, None, None
        prediction = io.onto_grid(
            predicted.labels(made[name]), truth.grid, sources=(made[name], truths[name])
        )
        file = find_probabilities(made[name])
        chances = read_probabilities(file, like=prediction) if file else None
        values = numbering_by_name(prediction.names, truth.names)
        return truth, with_names(prediction, truth.names), chances and chances.renumbered(values)

    inputs = [
        labels,
        reading.names_file,
        *truths.values(),
        *made.values(),
        *map(find_probabilities, made.values()),
    ]
    with io.claiming([out], job="atlas", inputs=inputs, overwrite=overwrite, cohort=truths) as claim:
        cases = Workers(threads, progress=progress).map_all("Reading", read, truths)
        volumes, guessed, chances = zip(*cases.values(), strict=True)
        io.warn_if_pixels([volume.grid for volume in volumes])
        with concerning(labels):
            atlas = Atlas.learn(
                volumes, predictions=guessed, probabilities=chances, seed=seed, progress=progress
            )
        with claim.writing():
            atlas.save(out)
    return atlas
