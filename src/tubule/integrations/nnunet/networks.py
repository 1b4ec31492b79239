"""From a model's checkpoints to one function of tiles, with its folds and mirrors inside."""

import inspect
import io
import itertools
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from tubule.inference import TileNetwork
from tubule.inference.speed import accelerate, takes_two
from tubule.integrations.nnunet.devices import build_network
from tubule.integrations.nnunet.settings import Mirror

_STOCK_DECODERS = ("UNetDecoder", "UNetResDecoder")


def modernised(configuration: dict[str, Any]) -> dict[str, Any]:
    """Give the configuration of early plans the `architecture` block that it lacks."""
    from nnunetv2.utilities.plans_handling.plans_handler import ConfigurationManager

    with warnings.catch_warnings(action="ignore"):
        return ConfigurationManager(dict(configuration)).configuration


def load_network(
    checkpoint: dict[str, Any],
    plans: dict[str, Any],
    configuration: dict[str, Any],
    inputs: int,
    outputs: int,
) -> nn.Module:
    """Return a checkpoint's network: its trainer's own, if that is installed, or else that of its plans."""
    network = None
    # The search takes seconds, as it imports every trainer.
    if checkpoint["trainer_name"] != "nnUNetTrainer":
        network = _built_by_trainer(checkpoint, plans, inputs, outputs)
    if network is None:
        network = build_network(configuration["architecture"], inputs, outputs)
    network.load_state_dict(checkpoint["network_weights"], assign=True)  # They are not held twice.
    network.float()  # People publish them in 16 bits too.
    return network


def _built_by_trainer(
    checkpoint: dict[str, Any], plans: dict[str, Any], inputs: int, outputs: int
) -> nn.Module | None:
    from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        try:
            build = recursive_find_trainer_class_by_name(
                checkpoint["trainer_name"]
            ).build_network_architecture
        except RuntimeError:
            return None
        manager = PlansManager(plans)
        own = manager.get_configuration(checkpoint["init_args"]["configuration"])
        before_2_8 = (
            own.network_arch_class_name,
            own.network_arch_init_kwargs,
            own.network_arch_init_kwargs_req_import,
        )
        first = (manager, own) if "plans_manager" in inspect.signature(build).parameters else before_2_8
        return build(*first, inputs, outputs, enable_deep_supervision=False)


def combine(
    folds: list[nn.Module],
    patch: Sequence[int],
    outputs: int,
    *,
    regions: Sequence[int],
    flips: Sequence[int],
    mirror: Mirror | None,
    coarse: Sequence[int],
) -> TileNetwork:
    """Average the logits of the folds, each over all `flips` of its axes and over a `mirror` that swaps sides.

    In a cascade, `coarse` lists the classes of the stage before.
    """
    last_layers = [_last_layer(fold) for fold in folds]
    if not regions:
        for layer in filter(None, last_layers):
            # A softmax does not change, and 16 bits are most precise near zero, which is now the decision.
            layer.weight.data = layer.weight.data - layer.weight.data[0]
            layer.bias.data = layer.bias.data - layer.bias.data[0]
    forward = _Average(list(map(_accelerated, folds)), len(patch) == 2, flips, mirror, coarse)
    patch, layer = (1, *patch)[-3:], last_layers[0]
    if layer is None or len(folds) > 1 or mirror or layer.in_channels >= outputs:
        return TileNetwork.of_logits(forward, patch, outputs, regions)
    folds[0].get_submodule("decoder.seg_layers")[-1] = nn.Identity()  # type: ignore[operator]
    return TileNetwork(forward, patch, layer.weight.data.flatten(1), layer.bias.data, regions)


def _accelerated(network: nn.Module) -> nn.Module:
    decoder: Any = getattr(accelerate(network), "decoder", None)
    is_plain = _last_layer(network) is not None and type(decoder).__name__ == "UNetDecoder"
    if is_plain and all(takes_two(stage.convs[0].all_modules) for stage in decoder.stages):
        decoder.forward = partial(_decode, decoder)
    return network


def _decode(decoder: Any, skips: list[torch.Tensor]) -> torch.Tensor:
    """Do what nnU-Net's decoder does, but join no tensors and let go of each as soon as it has served.

    That takes a gigabyte less on a full-sized tile.
    """
    features: Any = skips.pop()
    for upsample, stage in zip(decoder.transpconvs, decoder.stages, strict=True):
        features = (upsample(features), skips.pop())
        for convolution in stage.convs:
            features = convolution(features)
    return decoder.seg_layers[-1](features)


def _last_layer(network: nn.Module) -> Any:
    """Return the convolution of size 1 with which nnU-Net's own architectures end."""
    decoder: Any = getattr(network, "decoder", None)
    stock = type(network).__module__.startswith("dynamic_network_architectures.")
    return decoder.seg_layers[-1] if stock and type(decoder).__name__ in _STOCK_DECODERS else None


@dataclass
class _Average:
    folds: list[nn.Module]
    flat: bool
    flips: Sequence[int]
    mirror: Mirror | None
    coarse: Sequence[int]
    device: torch.device | None = None
    """Where all the folds are."""

    def __call__(self, tiles: torch.Tensor) -> torch.Tensor:
        if self.device != tiles.device:
            self.device = None  # A full GPU can end the move halfway.
            for fold in self.folds:
                fold.to(tiles.device)
            self.device = tiles.device
        tiles = tiles[:, :, 0] if self.flat else tiles
        outputs = self._over_folds(tiles, self.coarse)
        if self.mirror:
            axis = self.mirror.axis + 2
            swapped = self.mirror.swapped(outputs.shape[1])
            mirrored = self._over_folds(tiles.flip(axis), [swapped[value] for value in self.coarse])
            outputs = (outputs + mirrored.flip(axis).movedim(1, -1)[..., swapped].movedim(-1, 1)) / 2
        return outputs[:, :, None] if self.flat else outputs

    def _over_folds(self, tiles: torch.Tensor, coarse: Sequence[int]) -> torch.Tensor:
        if coarse:
            tiles = torch.cat([tiles[:, :-1], *((tiles[:, -1:] == value).float() for value in coarse)], 1)
        if len(self.folds) == 1 and not self.flips:
            return self.folds[0](tiles)
        axes = [axis + 2 for axis in self.flips]
        flips = [some for count in range(len(axes) + 1) for some in itertools.combinations(axes, count)]
        views = (fold(tiles.flip(flip)).flip(flip).float() for fold in self.folds for flip in flips)
        total = next(views)
        for view in views:
            total += view
        return total.div_(len(self.folds) * len(flips))
