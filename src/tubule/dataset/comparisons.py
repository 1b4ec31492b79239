"""The problems that show only when cases are compared."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from tubule.checks import are_binary_masks
from tubule.dataset.cases import Dataset
from tubule.dataset.facts import CaseFacts
from tubule.dataset.problems import Problem
from tubule.dataset.swapped_sides import swapped_pairs
from tubule.io import axis_codes
from tubule.wording import some_of

Cases = Mapping[str, CaseFacts]
Trait = TypeVar("Trait", bound=Hashable)

_UNIT_MIX_UP = 50  # No scan differs from its peers by such a factor; metres or microns taken as mm do.


def find_problems(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    """Yield every problem among the cases that could be read."""
    for find in (_shapes, _spacings, _orientations, _foreground, _classes, _renumbered, _duplicates, _sides):
        yield from find(dataset, cases)


def identical_images(cases: Cases) -> list[list[str]]:
    """Return the sets of cases that have one image."""
    by_digest: dict[str, list[str]] = {}
    for name, facts in cases.items():
        by_digest.setdefault(facts.image_digest, []).append(name)
    return [names for digest, names in by_digest.items() if digest and len(names) > 1]


def _file(dataset: Dataset, name: str) -> Path:
    return (*dataset.cases[name].images, dataset.cases[name].labels)[0]


def _unusual(traits: Mapping[str, Trait]) -> Iterator[tuple[str, Trait, Trait]]:
    """Yield each case that differs from most, with its own trait and theirs."""
    for usual, _ in Counter(traits.values()).most_common(1):
        yield from ((name, trait, usual) for name, trait in traits.items() if trait != usual)


def _shapes(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    for name, own, usual in _unusual({name: len(facts.grid.shape) for name, facts in cases.items()}):
        yield Problem("grids", f"{_file(dataset, name)} is {own}D, but most cases are {usual}D. Remove it.")
    for name, own, usual in _unusual(
        {name: facts.channels for name, facts in cases.items() if facts.channels}
    ):
        message = f"{_file(dataset, name)} has {own} channels, but most cases have {usual}. Save all alike."
        yield Problem("channels", message)
    declared = len(dataset.channel_names)
    counts = {facts.channels for facts in cases.values()} - {0}
    if declared > 1 and counts and declared not in counts:
        message = f"{dataset.declaration} names {declared} channels, but no case has that many."
        yield Problem("channels", message + " Add the missing files, or correct channel_names.")


def _spacings(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    finest = {name: min(facts.grid.spacing) for name, facts in cases.items() if facts.grid.has_spacing}
    if not finest:
        return
    median = sorted(finest.values())[len(finest) // 2]
    if without := [_file(dataset, name) for name in cases if name not in finest]:
        # Pixels and voxels of 1 mm are interchangeable; any other size would be resampled wrongly.
        harmless = all(set(cases[name].grid.spacing) == {1} for name in finest)
        message = f"No spacing is stored in {some_of(without)}, though {len(finest)} other cases have one."
        yield Problem("spacing", message + " Give it with --spacing.", "warning" if harmless else "error")
    for name, size in finest.items():
        if not 1 / _UNIT_MIX_UP < size / median < _UNIT_MIX_UP:
            message = f"{_file(dataset, name)} has voxels of {size:g} mm, but most cases {median:g} mm."
            yield Problem("spacing", message + " Correct the unit in its header.")


def _orientations(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    codes = {name: axis_codes(facts.grid) for name, facts in cases.items()}
    for name, own, usual in _unusual(codes):
        remedy = (
            "Tubule reorients every case, so nothing needs doing; stock nnU-Net would not."
            if own and usual
            else "A file without one is used as stored: its axes must run left, posterior, superior."
        )
        message = (
            f"Mixed orientations: {_file(dataset, name)} has {own or 'none'}, most cases {usual or 'none'}."
        )
        yield Problem("orientations", f"{message} {remedy}", "warning")


def _foreground(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    read = [name for name, facts in cases.items() if facts.labels_digest]
    empty = [name for name in read if not cases[name].counts.keys() - {dataset.ignore}]
    files = [dataset.cases[name].labels for name in empty]
    if empty and set(empty) >= set(read) - set(dataset.fixed_test):
        yield Problem(
            "foreground", f"There is no foreground in {some_of(files)}. Are these the right label maps?"
        )
        return
    for file in files:
        message = f"{file} has no foreground: it is empty. Label it, or remove it unless the scan shows none."
        yield Problem("foreground", message, "warning")


def _classes(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    in_regions = {value for values in dataset.regions.values() for value in values}
    known = {*dataset.declared, *in_regions, dataset.ignore}
    present = [facts.counts.keys() - {dataset.ignore} for facts in cases.values()]
    if (dataset.declared or in_regions) and not (len(dataset.names) == 1 and are_binary_masks(present)):
        for name, facts in cases.items():
            if values := [_title(dataset, value) for value in facts.counts if value not in known]:
                message = f"{dataset.cases[name].labels} has labels that are not declared: {some_of(values)}."
                yield Problem(
                    "undeclared", message + " Add them to dataset.json or --names, or relabel them."
                )
    seen = {
        value for name, facts in cases.items() if name not in dataset.fixed_test for value in facts.counts
    }
    expected = {*dataset.names, *(value for values in present for value in values)}
    if seen and (unseen := [_title(dataset, value) for value in sorted(expected - seen)]):
        message = f"Classes never seen in {dataset.root} outside a fixed test set: {some_of(unseen, 50)}."
        yield Problem(
            "unseen", message + " The model cannot learn them: add cases, or drop their names.", "warning"
        )


def _renumbered(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    for name, mapping in dataset.renumbering.items():
        moves = [
            f"'{cases[name].names[old]}' {old} -> {new}"
            for old, new in mapping.items()
            if old in cases[name].names and old not in dataset.declared
        ]
        if moves:
            message = f"{dataset.cases[name].labels} numbers its structures unlike other cases, so they are"
            yield Problem(
                "names", f"{message} matched by name: {some_of(moves)}. Check the spelling.", "warning"
            )


def _duplicates(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    for names in identical_images(cases):
        message = f"Duplicate cases: {some_of([_file(dataset, name) for name in names])} hold the same image"
        if len({name in dataset.fixed_test for name in names}) > 1:
            yield Problem("duplicates", message + ", inside and outside the test set. Remove one.")
        else:
            yield Problem(
                "duplicates", message + ". A split keeps them together; better, remove one.", "warning"
            )


def _sides(dataset: Dataset, cases: Cases) -> Iterator[Problem]:
    for name, pairs in swapped_pairs(
        {name: facts.extents for name, facts in cases.items()}, dataset.names
    ).items():
        listed = some_of(
            [f"{_title(dataset, left)} lies right of {_title(dataset, right)}" for left, right in pairs], 3
        )
        message = f"{dataset.cases[name].labels}: left and right look swapped: {listed}."
        yield Problem("sides", message + " Check its orientation and its labels in a viewer.", "warning")


def _title(dataset: Dataset, value: int) -> str:
    return f"{value} ({dataset.names[value]})" if value in dataset.names else str(value)
