"""Checked labels, and the sums over their classes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tubule.errors import InputError


def plain(name: str, tensor: Tensor) -> Tensor:
    """Return `tensor` without the metadata that MONAI would carry through every operation."""
    if not isinstance(tensor, Tensor):
        raise InputError(f"{name} is a {type(tensor).__name__}, but must be a torch tensor.")
    return tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor


def check_like(name: str, tensor: Tensor, other_name: str, other: Tensor, channels: int = 1) -> None:
    """Raise unless `tensor` lies on the grid and device of `other`, with the given number of channels."""
    expected = (other.shape[0], channels, *other.shape[2:])
    if tuple(tensor.shape) != expected:
        raise InputError(
            f"The shape of {name} is {tuple(tensor.shape)}, but beside {other_name} of shape "
            f"{tuple(other.shape)} it must be {expected}: (batch, {channels}, *patch). "
            "Keep the channel axis, and do not make it one-hot."
        )
    if tensor.device != other.device:
        raise InputError(f"Move {name} from {tensor.device} to {other.device}, the device of {other_name}.")


def check_batch(name: str, tensor: Tensor) -> None:
    """Raise unless `tensor` is a batch of 2D or 3D patches with a channel axis."""
    if tensor.ndim not in (4, 5) or tensor.numel() == 0:
        raise InputError(
            f"The shape of {name} is {tuple(tensor.shape)}, but must be (batch, channels, *patch) "
            "with a 2D or 3D patch and no empty axis."
        )


def check_on_device(condition: Tensor, message: str) -> None:
    """Raise unless `condition` holds. A CUDA device is not waited for: it fails a later call instead."""
    if torch.compiler.is_compiling() or condition.device.type in ("cuda", "meta"):
        torch._assert_async(condition, message[:250])  # CUDA refuses a longer one.
        return
    try:
        torch._assert_async(condition.cpu(), message)
    except RuntimeError:
        raise InputError(message) from None


class Target:
    """One level's labels.

    Attributes
    ----------
    labels : (B, 1, ...) uint8 or int32
        The classes, with 0 at ignored voxels.
    ignored : (B, 1, ...) bool, or None without an ignore label
    classes : int
        Number of classes, background included. Without logits to tell, it is read from the labels.
    """

    def __init__(self, labels: Tensor, classes: int | None, ignore_label: int | None) -> None:
        if labels.dtype == torch.bool:
            labels = labels.to(torch.uint8)
        elif labels.dtype in (torch.uint16, torch.uint32, torch.uint64):  # torch cannot compare these.
            labels = labels.long()
        self.ignored: Tensor | None = None
        if ignore_label is not None and _can_hold(labels.dtype, ignore_label):
            self.ignored = labels == ignore_label
            labels = labels.masked_fill(self.ignored, 0)
        self.classes = (
            max(int(labels.amax().float().nan_to_num(0, 0, 0)) + 1, 2) if classes is None else classes
        )
        # Compiled code may gather before it checks. Clamping lets the message below be the one that is seen.
        self.labels = labels.to(torch.uint8 if self.classes <= 256 else torch.int32).clamp(
            0, self.classes - 1
        )
        check_on_device(
            (self.labels == labels).all(),
            f"labels must be whole numbers from 0 to {self.classes - 1}, one class for each channel of the "
            f"logits, or the ignore_label ({ignore_label}), but another value occurs. "
            "Map the classes to that range, and resample labels by nearest neighbour.",
        )

    @property
    def shape(self) -> Sequence[int]:
        """The patch's shape."""
        return self.labels.shape[2:]

    @property
    def foreground(self) -> Tensor:
        """(B, 1, ...) bool."""
        return self.labels.bool()

    def by_class(self) -> Tensor:
        """Return the (B, C - 1, ...) masks of the foreground classes."""
        values = torch.arange(1, self.classes, device=self.labels.device).to(self.labels.dtype)
        return self.labels == values.view(-1, *[1] * len(self.shape))

    def masked(self, values: Tensor) -> Tensor:
        """Return `values` with 0 at ignored voxels, whatever was there."""
        return values if self.ignored is None else values.masked_fill(self.ignored, 0)


def _can_hold(dtype: torch.dtype, value: int) -> bool:
    # torch would wrap the value around: -100 equals 156 in uint8.
    return dtype.is_floating_point or torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max
