"""The one trainer. Its settings are in the plans configuration, and every step is nnU-Net's own."""

import math
import random
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from batchgeneratorsv2.transforms.noise.gaussian_blur import GaussianBlurTransform
from batchgeneratorsv2.transforms.spatial.low_resolution import SimulateLowResolutionTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.pseudo2d import Convert2DTo3DTransform
from nnunetv2.training.lr_scheduler.polylr import PolyLRScheduler
from nnunetv2.utilities.default_n_proc_DA import get_allowed_n_proc_DA

from tubule.errors import InputError
from tubule.execution.threads import map_threads
from tubule.inference.speed import half_precision
from tubule.integrations.nnunet import muon, sampling
from tubule.integrations.nnunet.focus import DrawnCases, FocusedLoss
from tubule.integrations.nnunet.project import refuse_regions
from tubule.integrations.nnunet.resumable import ResumableTrainer
from tubule.integrations.nnunet.skeletons import SkeletonCache
from tubule.losses import LOSSES

_QUICK_TURN, _QUICK_ZOOM, _QUICK_WARPED = math.radians(15), (0.82, 1.22), {2: 0.7, 3: 0.3}
"""The angle and scales of a quick run's augmentation, and how often each is used. Turning further hides names."""
_QUICK_MEMORY = 2**30
"""Bytes of cases that a quick run keeps in memory, in all of its loader processes together."""
_CAL_FOREGROUND_SHARE = 0.66
_FOREGROUND_AT_FIRST = 0.05
_VOXELWISE = ("skeleton-recall", "cal", "dice-ce")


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
        self.num_epochs, steps = self.settings.schedule(len(self.configuration_manager.patch_size))
        self.num_iterations_per_epoch = steps
        self.num_val_iterations_per_epoch = math.ceil(steps / (40 if self.settings.quick else 5))
        if self.settings.loss == "cal":
            self.oversample_foreground_percent = _CAL_FOREGROUND_SHARE
        self._focused = self.settings.quick and self.settings.focus
        if self._focused:
            self.oversample_foreground_percent = 1.0  # `DrawnCases` places every patch.
        self._bfloat16 = (
            self.settings.quick and self.device.type == "cpu" and bool(half_precision(self.device))
        )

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
        if self._bfloat16:
            network = self._bare_network()
            network.forward = torch.autocast("cpu", torch.bfloat16)(network.forward)  # type: ignore[method-assign]
        if self._focused and self.settings.loss in _VOXELWISE:
            self.loss.watch(self._bare_network().get_submodule("decoder.seg_layers"))

    def _do_i_compile(self) -> bool:
        return not self.settings.quick and super()._do_i_compile()  # It would take longer than the training.

    def configure_optimizers(self) -> tuple[Any, Any]:
        if not self.settings.quick:
            return super().configure_optimizers()
        if self.device.type == "cpu":
            flat = len(self.configuration_manager.patch_size) == 2
            self.network.to(memory_format=torch.channels_last if flat else torch.channels_last_3d)
        # Without this bias, the first steps go to learning that vessels are rare.
        for head in self.network.decoder.seg_layers:
            head.bias.data[1:] = math.log(_FOREGROUND_AT_FIRST / (len(head.bias) - 1))
        # SGD with nnU-Net's momentum of 0.99 has hardly started after a thousand steps.
        self.initial_lr = muon.RATE
        optimizer = muon.Muon(self.network.parameters(), torch.bfloat16 if self._bfloat16 else torch.float32)
        return optimizer, PolyLRScheduler(optimizer, self.initial_lr, self.num_epochs)

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self._focused and self.settings.loss in _VOXELWISE:
            self.loss.labels = batch["target"][0]
        return super().train_step(batch)

    def validation_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        self.loss.labels = None
        return super().validation_step(batch)

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, ...]:
        turn, dummy_2d, source, axes = super().configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        if self.settings.quick:
            patch = np.array(self.configuration_manager.patch_size)
            turn, source = (-_QUICK_TURN, _QUICK_TURN), np.minimum(source, patch + patch // 6 * 2)
        return turn, dummy_2d, source, axes

    def _build_loss(self) -> sampling.TargetListLoss:
        return (FocusedLoss if self._focused else sampling.TargetListLoss)(
            LOSSES[self.settings.loss](
                ignore_label=self.label_manager.ignore_label,
                batch_dice=self.configuration_manager.batch_dice,
                skeleton=cast(Any, self.settings.skeleton.partition("-")[0]),
            )
        )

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
            keep = _QUICK_MEMORY // loaders if self.settings.quick else 0
            held = sampling.MarkedDataset(dataset, dict(zip(cases, skeletons, strict=True)), keep=keep)
            patch, classes = self.configuration_manager.patch_size, self.label_manager.foreground_labels
            return DrawnCases(held, patch, classes) if self._focused else held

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
        if self.settings.quick:
            steps[at].p_rotation = steps[at].p_scaling = _QUICK_WARPED[
                len(self.configuration_manager.patch_size)
            ]
            steps[at].scaling, steps[at].mode_seg = _QUICK_ZOOM, "nearest"
        for step in steps:
            inner = getattr(step, "transform", None)
            if isinstance(inner, GaussianBlurTransform) and self.device.type == "cpu":
                inner.benchmark = False  # It would pick one of two algorithms by the clock.
            if (
                isinstance(inner, GaussianBlurTransform | SimulateLowResolutionTransform)
                and self.settings.quick
            ):
                step.apply_probability = 0
        if self._carries_skeleton:
            steps[at] = sampling.FollowSpatial(steps[at])
        if self.notes.mirror:
            after = at + 1 + isinstance(steps[at + 1], Convert2DTo3DTransform)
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
        super().on_epoch_start()
