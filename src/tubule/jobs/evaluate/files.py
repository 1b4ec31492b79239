"""Write an evaluation as JSON, CSV tables and points for 3D Slicer, and read it again."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError, check_format
from tubule.findings import KINDS, Finding
from tubule.io.atomic import PathLike
from tubule.io.markups import slicer_points
from tubule.metrics import Evaluation
from tubule.metrics.ranking import verdict
from tubule.metrics.scoring import FORMAT_VERSION
from tubule.metrics.statistics import Estimate
from tubule.wording import finding_text

SCORES, REPORT = "scores.json", "report.html"

_Sheet = tuple[list[str], list[list[Any]]]
"""The header and the rows of a CSV file."""

_ESTIMATE = list(Estimate.__annotations__)
_TABLES = ("summary", "cases", "classes", "findings", "confusion", "ranking", "differences")


def read_evaluation(path: PathLike) -> Evaluation:
    """Read a `scores.json` of any release so far."""
    stored = check_format(io.read_json(path), FORMAT_VERSION, path)
    try:
        return Evaluation.from_json(stored)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} holds no scores of cases, or is damaged ({error!r}).") from error


def is_folder(output: Path) -> bool:
    """Tell whether an output takes all files, and not just one."""
    return output.suffix.lower() not in (".json", ".csv")


def evaluation_files(output: Path, methods: Collection[str], cases: Collection[str]) -> list[Path]:
    """Return every file that `write_evaluation` may write for these methods and cases."""
    if not is_folder(output):
        return [output]
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Name a folder, or a file that ends in .json or .csv.")
    return [output / SCORES, *_possible_files(output, methods, cases)]


def _possible_files(output: Path, methods: Collection[str], cases: Collection[str]) -> Iterator[Path]:
    for folder in [output, *(_method_folders(output, methods).values() if len(methods) > 1 else ())]:
        yield from (folder / f"{table}.csv" for table in _TABLES)
        yield from _point_files(folder, cases).values()


def _method_folders(output: Path, methods: Iterable[str]) -> dict[str, Path]:
    return {method: output / "methods" / name for method, name in io.file_names(methods).items()}


def _point_files(folder: Path, cases: Iterable[str]) -> dict[str, Path]:
    return {case: folder / "points" / f"{name}.mrk.json" for case, name in io.file_names(cases).items()}


def write_evaluation(evaluation: Evaluation, output: PathLike) -> None:
    """Write everything into a folder; or, by its ending, one file with the JSON or the table of cases.

    Within `Claim.writing(sweep=True)`, the rest of an earlier scoring goes, so that all files tell the same.
    """
    output = Path(output)
    files: dict[Path, Any]
    if is_folder(output):
        # The JSON comes last, since an ablation takes it for the sign of a finished job.
        files = dict(_files(evaluation, output)) | {output / SCORES: evaluation.to_json()}
    else:
        files = {output: evaluation.to_json() if output.suffix.lower() == ".json" else _cases(evaluation)}
    for path, content in files.items():
        if isinstance(content, tuple):
            io.write_csv(path, *content)
        else:
            io.write_json(path, content)


def _files(evaluation: Evaluation, folder: Path) -> Iterator[tuple[Path, Any]]:
    """The tables of a method lie in a folder of its own, unless it is the only one or the delivered one."""
    methods = _method_folders(folder, evaluation.methods)
    if evaluation.ranking:
        yield folder / "ranking.csv", _ranking(evaluation)
        yield folder / "cases.csv", _cases(evaluation)
    else:
        methods[next(iter(methods))] = folder
    if evaluation.differences:
        header = ["method", "against", "metric", *_ESTIMATE, "p", "p_holm", "verdict"]
        judged = ({**one, "verdict": verdict(one)} for one in evaluation.differences)
        yield folder / "differences.csv", _records(header, judged)
    for method, own in methods.items():
        yield from _files_of_one(evaluation.alone(method), own)


def _files_of_one(evaluation: Evaluation, folder: Path) -> Iterator[tuple[Path, Any]]:
    yield folder / "summary.csv", _summary(evaluation)
    yield folder / "cases.csv", _cases(evaluation)
    yield folder / "classes.csv", _classes(evaluation)
    if any(case.findings is not None for case in evaluation.cases.values()):
        yield folder / "findings.csv", _findings(evaluation)
        yield folder / "confusion.csv", _confusion(evaluation)
        for case, path in _point_files(folder, evaluation.cases).items():
            yield path, _markups(evaluation.cases[case].findings or [], evaluation)


def _records(header: list[str], records: Iterable[Any]) -> _Sheet:
    """Pick the header's fields. What is absent or undefined is an empty cell."""
    rows = [[record.get(field) for field in header] for record in records]
    return header, [[None if cell != cell else cell for cell in row] for row in rows]


def _summary(evaluation: Evaluation) -> _Sheet:
    classes = {value: own["statistics"] for value, own in evaluation.lead.classes.items()}
    names = evaluation.names
    records = (
        {"class": value or "all", "name": names.get(value), "metric": metric, **estimate}
        for value, statistics in ({0: evaluation.lead.statistics} | classes).items()
        for metric, estimate in statistics.items()
    )
    return _records(["class", "name", "metric", *_ESTIMATE], records)


def _cases(evaluation: Evaluation) -> _Sheet:
    records = []
    for method, own in evaluation.methods.items():
        notes = {name: ". ".join(case.notes) for name, case in own.cases.items()}
        notes |= (
            dict.fromkeys(own.missing, "no prediction") | dict.fromkeys(own.unpaired, "no truth") | own.errors
        )
        for name, note in notes.items():
            record: dict[str, Any] = {"method": method, "case": name, "note": note}
            if case := own.cases.get(name):
                record |= case.summary | {"missed": len(case.missed), "spurious": len(case.spurious)}
            records.append(record)
    header = ["case", *evaluation.protocol.metrics, "missed", "spurious", "note"]
    return _records(["method", *header] if len(evaluation.methods) > 1 else header, records)


def _classes(evaluation: Evaluation) -> _Sheet:
    names = evaluation.names
    records = (
        {"case": name, "class": value, "name": names.get(value), **row}
        for name, case in evaluation.cases.items()
        for value, row in case.per_class.items()
    )
    return _records(["case", "class", "name", *evaluation.protocol.class_metrics], records)


def _ranking(evaluation: Evaluation) -> _Sheet:
    records = []
    for row in evaluation.ranking:
        own = evaluation.methods[row.method]
        found = own.finding_counts
        counts: dict[str, int] = {kind: found.get(kind, 0) for kind in KINDS if found is not None}
        records.append(vars(row) | own.summary | counts)
    header = ["rank", "method", "mean_rank", *evaluation.protocol.metrics, "mean_score", "kept", *KINDS]
    return _records(header, records)


def _findings(evaluation: Evaluation) -> _Sheet:
    names = evaluation.names
    records = (
        {
            "case": name,
            "class": one.label,
            "name": names.get(one.label),
            "predicted_class": one.other_label,
            "predicted_name": names.get(one.other_label or 0),
            **vars(one),
            **dict(zip("xyz", one.position, strict=True)),
            **dict(zip("ijk", one.voxel, strict=False)),
        }
        for name, case in evaluation.cases.items()
        for one in case.findings or ()
    )
    return _records(
        ["case", "kind", "class", "name", "predicted_class", "predicted_name", "length", "gap", *"xyzijk"],
        records,
    )


def _confusion(evaluation: Evaluation) -> _Sheet:
    names = evaluation.names | {0: "background"}
    return ["case", "class", "name", "predicted_class", "predicted_name", "length"], [
        [name, value, names.get(value), other, names.get(other), length]
        for name, case in evaluation.cases.items()
        for value, row in (case.confusion or {}).items()
        for other, length in row.items()
    ]


def _markups(findings: list[Finding], evaluation: Evaluation) -> dict[str, Any]:
    names, unit = evaluation.names, evaluation.unit
    return slicer_points(
        (one.kind.replace("_", " "), finding_text(vars(one), names, unit), one.position) for one in findings
    )
