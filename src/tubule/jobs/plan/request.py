"""What the caller of `plan`, `train`, `run`, `demo` or `ablate` asks for, sorted by what it concerns."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from tubule.errors import check_choice, require
from tubule.execution.stages import AUTOMATIC, Hardware, Progress, silent
from tubule.execution.workers import Workers
from tubule.integrations.nnunet.project import locate_dataset, only_model
from tubule.integrations.nnunet.settings import Settings
from tubule.io.atomic import PathLike
from tubule.jobs.source import Source

log = logging.getLogger("tubule")


@dataclass(frozen=True)
class Request:
    """A data set, the `Settings` that were given, and the means to work with.

    Settings that were not given stay open, since a run that is continued keeps the defaults that it began
    with. So does `refine`, if it is None. `settings` completes them once, and only its result is passed on.
    """

    source: Source
    changes: dict[str, Any]
    configuration: str | None = None
    refine: bool | None = None
    hardware: Hardware = AUTOMATIC
    progress: Progress = silent
    overwrite: bool = False

    @classmethod
    def of(cls, dataset: Source | PathLike, options: Mapping[str, Any]) -> "Request":
        """Sort keywords that are fields of `Source`, `Settings`, `Hardware` or this class. None is not given.

        Examples
        --------
        >>> request = Request.of(".", {"quick": True, "loss": None, "split": "8:1:1", "device": "cpu"})
        >>> request.changes, request.source.split, request.hardware.device
        ({'quick': True}, '8:1:1', 'cpu')
        """
        given = {name: value for name, value in options.items() if value is not None}
        known = [name for kind in (Source, Settings, Hardware, cls) for name in _names(kind)]
        for name in given:
            check_choice("the option", name, [*known, "settings"])

        def of_kind(kind: type) -> dict[str, Any]:
            return {name: given[name] for name in _names(kind) if name in given}

        source = dataset if isinstance(dataset, Source) else Source(locate_dataset(Path(dataset)))
        whole = asdict(given.get("settings", Settings()))
        defaults = asdict(Settings())
        changes = {name: value for name, value in whole.items() if value != defaults[name]}
        hardware = replace(given.pop("hardware", AUTOMATIC), **of_kind(Hardware))
        return cls(
            replace(source, **of_kind(Source)), changes | of_kind(Settings), hardware=hardware, **of_kind(cls)
        )

    @property
    def workers(self) -> Workers:
        """The threads of this machine, for work that goes case by case."""
        return Workers(self.hardware.threads, progress=self.progress)

    def settings(self, defaults: Settings, pretrained: str | None = None) -> Settings:
        """Fill in what was not given, and find the checkpoint of a pretrained model.

        `pretrained` is the one that the run began with. It stays, though its model be gone or have grown.
        """
        settings = replace(defaults, **self.changes)
        for name, sentence in settings.idle_options().items():
            if name in self.changes:
                log.warning(sentence)
        if (model := self.changes.get("pretrained")) is None:
            return settings
        if not (pretrained and Path(pretrained).is_relative_to(Path(model).resolve())):
            require("nnunetv2")
            from tubule.integrations.nnunet.pretrained import find_checkpoint

            pretrained = str(find_checkpoint(only_model(Path(model))))
        return replace(settings, pretrained=pretrained)


def _names(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.name not in ("path", "source", "changes")]
