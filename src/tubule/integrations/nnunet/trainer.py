"""The one trainer. Its settings are in the plans configuration, and every step is nnU-Net's own."""

import math
import random
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from batchgeneratorsv2.transforms.noise.gaussian_blur import GaussianBlurTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.pseudo2d import Convert2DTo3DTransform
from nnunetv2.utilities.default_n_proc_DA import get_allowed_n_proc_DA

from tubule.errors import InputError
from tubule.execution.threads import map_threads
from tubule.integrations.nnunet import sampling
from tubule.integrations.nnunet.focus import DrawnCases, FocusedLoss
from tubule.integrations.nnunet.project import refuse_regions
from tubule.integrations.nnunet.resumable import ResumableTrainer
from tubule.integrations.nnunet.skeletons import SkeletonCache
from tubule.integrations.nnunet.small import KEPT_BYTES, SmallTraining
from tubule.losses import LOSSES

_CAL_FOREGROUND_SHARE = 0.66
"""CAL's authors centre so many of their patches on foreground."""
_STEPS_PER_VALIDATION, _SMALL_STEPS_PER_VALIDATION = 5, 40
"""nnU-Net's ratio, and that of a small network, whose whole validation cases are scored soon enough."""


class TubuleTrainer(ResumableTrainer):
    """nnU-Net's trainer with a skeleton-weighted loss and seeds."""

    def __init__(
        self,
        plans: dict[str, Any],
        configuration: str,
        fold: int | str,
        dataset_json: dict[str, Any],
        device: torch.device = torch.device("cuda"),  # noqa: B008 (nnU-Net insists on its own signature)
    ) -> None:
        refuse_regions(dataset_json, "dataset.json")
        if device.type == "cuda" and not torch.cuda.is_available():
            device = torch.device("cpu")
        super().__init__(plans, configuration, fold, dataset_json, device)
        if self.label_manager.num_segmentation_heads >= sampling.MARK:
            raise InputError(f"Tubule trains on at most {sampling.MARK - 2:,} classes.")
        patch = self.configuration_manager.patch_size
        self.num_epochs, steps = self.settings.schedule(len(patch))
        recipe = self.settings.recipe(len(patch))
        self._small = SmallTraining(recipe, patch, self.num_epochs, steps, self.device) if recipe else None
        self._focus = recipe if self.settings.focus else None
        self._step = 0
        self.num_iterations_per_epoch = steps
        ratio = _SMALL_STEPS_PER_VALIDATION if recipe else _STEPS_PER_VALIDATION
        self.num_val_iterations_per_epoch = math.ceil(steps / ratio)
        if self._focus and self._focus.by_class:
            self.oversample_foreground_percent = 1.0  # `DrawnCases` places every patch.
        elif self.settings.loss == "cal":
            self.oversample_foreground_percent = _CAL_FOREGROUND_SHARE

    def _seed(self, stage: int) -> None:
        """Seed anew for each epoch, so that a resumed run draws what an unbroken one would."""
        fold = 0 if self.fold == "all" else self.fold + 1
        seed = int(
            np.random.SeedSequence([self.settings.seed, fold, self.local_rank, stage]).generate_state(1)[0]
        )
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def initialize(self) -> None:
        self._seed(0)
        super().initialize()
        if self._focus:
            self.loss.watch(self._bare_network().get_submodule("decoder.seg_layers"))

    def _do_i_compile(self) -> bool:
        return not self._small and super()._do_i_compile()  # It would take longer than the training.

    def configure_optimizers(self) -> tuple[Any, Any]:
        if not self._small:
            return super().configure_optimizers()
        self._small.prepare(self.network)  # Here it is not yet wrapped for DDP.
        return self._small.optimizers(self.network)

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self._small:
            self._small.set_rate(self.optimizer, self.current_epoch, self._step)
        if self._focus:
            self.loss.labels = batch["target"][0]
        self._step += 1
        return super().train_step(batch)

    def validation_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self._focus:
            self.loss.labels = None
        return super().validation_step(batch)

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, ...]:
        turn, dummy_2d, source, axes = super().configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        if self._small:
            turn, source = self._small.turning(source)
        return turn, dummy_2d, source, axes

    def _build_loss(self) -> sampling.TargetListLoss:
        loss = LOSSES[self.settings.loss](
            ignore_label=self.label_manager.ignore_label,
            batch_dice=self.configuration_manager.batch_dice,
            skeleton=cast(Any, self.settings.skeleton.partition("-")[0]),
        )
        if self._focus:
            return FocusedLoss(loss, merged=self._focus.merged, coarse=self._focus.coarse)
        return sampling.TargetListLoss(loss)

    def get_tr_and_val_datasets(self) -> tuple[Any, ...]:
        datasets = super().get_tr_and_val_datasets()
        workers = get_allowed_n_proc_DA()
        loaders = max(1, workers) + max(1, workers // 2)  # For training and for validation.
        cache = SkeletonCache(
            Path(self.preprocessed_dataset_folder),
            self.settings.skeleton,
            self.configuration_manager.spacing,
            self.label_manager.ignore_label,
        )

        def marked(dataset: Any) -> Any:
            cases = dataset.identifiers if self._carries_skeleton else []
            skeletons = map_threads(lambda case: cache.voxels(dataset, case), cases, self.threads)
            keep = KEPT_BYTES // loaders if self._small else 0
            held = sampling.MarkedDataset(dataset, dict(zip(cases, skeletons, strict=True)), keep=keep)
            patch, classes = self.configuration_manager.patch_size, self.label_manager.foreground_labels
            return DrawnCases(held, patch, classes) if self._focus and self._focus.by_class else held

        return tuple(map(marked, datasets))

    @property
    def _carries_skeleton(self) -> bool:
        return self.settings.skeleton != "reference"

    def get_training_transforms(self, *arguments: Any, **options: Any) -> Any:
        pipeline = super().get_training_transforms(*arguments, **options)
        steps = pipeline.transforms
        spatial = [index for index, step in enumerate(steps) if isinstance(step, SpatialTransform)]
        if len(spatial) != 1:
            raise RuntimeError("Tubule can carry a skeleton only through exactly one SpatialTransform.")
        at = spatial[0]
        if self._small:
            self._small.lighten(steps)
        for step in steps:
            inner = getattr(step, "transform", None)
            if isinstance(inner, GaussianBlurTransform) and self.device.type == "cpu":
                inner.benchmark = False  # It would pick one of two algorithms by the clock.
        if self._carries_skeleton:
            steps[at] = sampling.FollowSpatial(steps[at])
        if self.notes.mirror:
            after = at + 2 if isinstance(steps[at + 1], Convert2DTo3DTransform) else at + 1
            steps.insert(
                after, sampling.MirrorSides(self.notes.mirror, self.label_manager.num_segmentation_heads)
            )
        return self._with_targets(pipeline)

    def get_validation_transforms(self, *arguments: Any, **options: Any) -> Any:
        return self._with_targets(super().get_validation_transforms(*arguments, **options))

    def _with_targets(self, pipeline: Any) -> Any:
        first = [sampling.TakeSkeleton()] if self._carries_skeleton else []
        pipeline.transforms = [*first, *pipeline.transforms, sampling.AppendTargets(self.loss.loss)]
        return pipeline

    def on_epoch_start(self) -> None:
        self._seed(1 + self.current_epoch)
        self._step = 0
        super().on_epoch_start()
