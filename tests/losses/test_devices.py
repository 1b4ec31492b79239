"""What a GPU needs, shown without one; and the same results on one where there is."""

import gc
import re
import weakref
from functools import cache
from pathlib import Path

import pytest
import torch
import torchgen
from losses.batches import IGNORE, KINDS, random_batch, value_and_gradient
from losses.launches import Launches
from nnunetv2.training.loss.compound_losses import DC_and_CE_loss
from nnunetv2.training.loss.deep_supervision import DeepSupervisionWrapper
from nnunetv2.training.loss.dice import MemoryEfficientSoftDiceLoss
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tubule.losses import LOSSES, CbDiceLoss, cbdice, maps, morphology, operators, patch_distance, sums
from tubule.losses.levels import halving_weights

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


class Watch(TorchDispatchMode):
    """Record the devices that results lie on, and the most bytes that were alive at once."""

    def __init__(self):
        super().__init__()
        self.devices, self.alive, self.peak = set(), weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        for tensor in tree_leaves([] if result is None else result):
            self.devices.add(tensor.device.type)  # A Python number has no device, and is a synchronisation.
            self.alive[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


def deep_step(loss, logits, labels, skeleton):
    return loss.with_terms([logits, logits[..., ::2, ::2], logits[..., ::4, ::4]], labels, skeleton)[0]


@pytest.mark.parametrize("shape", [(2, 4, 8, 9, 10), (2, 1, 12, 12)], ids=str)
@each_kind
def test_a_step_reads_no_value_and_stays_on_its_device(kind, shape):
    # Meta tensors have no values: a synchronisation, a copy to the CPU or a data-dependent shape raises.
    batch = [tensor.to("meta") for tensor in random_batch(shape, ignore=True, dtype=torch.float16)]
    loss = kind(ignore_label=IGNORE, batch_dice=True)
    with Watch() as watch:
        value_and_gradient(lambda *given: deep_step(loss, *given), *batch)
    assert watch.devices == {"meta"}


def test_the_operators_read_no_value_off_the_cpu():
    mask = torch.empty(2, 1, 9, 20, 11, dtype=torch.bool, device="meta")
    with Watch() as watch:
        assert patch_distance.by_torch(mask, mask).shape == morphology.ridge(mask, None).shape == mask.shape
    assert watch.devices == {"meta"}


@pytest.mark.parametrize(
    ("name", "channels"), [("skeleton-recall", 3), ("cal", 2), ("cldice", 1), ("soft-cldice", 3)]
)
def test_a_step_compiles_as_one_graph(name, channels):
    batch = random_batch((2, channels, 12, 12), ignore=True, dtype=torch.float32)
    loss = KINDS[name](
        ignore_label=IGNORE, skeleton="reference", **{"iterations": 0} if "soft" in name else {}
    )
    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert_close(value_and_gradient(compiled, *batch[:2]), value_and_gradient(loss, *batch[:2]))


def test_compiled_code_gives_the_same_result_and_still_checks_the_labels():
    logits, labels, skeleton = random_batch((1, 3, 12, 12), dtype=torch.float32)
    torch.compiler.reset()
    compiled = torch.compile(CbDiceLoss(), fullgraph=True)
    assert_close(
        value_and_gradient(compiled, logits, labels, skeleton),
        value_and_gradient(CbDiceLoss(), logits, labels, skeleton),
    )
    with pytest.raises(RuntimeError, match="from 0 to 2"):
        value_and_gradient(compiled, logits, labels + 5, skeleton)


@each_kind
def test_memory_stays_flat_over_200_steps(kind):
    batch = random_batch((1, 3, 6, 6))
    loss = kind(iterations=1) if kind is KINDS["soft-cldice"] else kind()
    counts = []
    for steps in (1, 200):
        gc.disable()  # A reference cycle would hold a GPU's memory until the collector happens to run.
        try:
            for _ in range(steps):
                value_and_gradient(loss, *batch)
            counts.append(sum(type(thing) is torch.Tensor for thing in gc.get_objects()))
        finally:
            gc.enable()
    assert counts[1] <= counts[0]


@pytest.mark.parametrize("kind", LOSSES.values(), ids=LOSSES)
def test_the_gradient_is_the_only_large_tensor(kind):
    logits, labels, skeleton = random_batch((1, 48, 48, 48, 48), dtype=torch.float32)
    with Watch() as watch:
        value_and_gradient(kind(), logits, labels, skeleton)
    assert (
        2 * logits.nbytes <= watch.peak < 3 * logits.nbytes
    )  # The logits, their gradient, and small things.


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="no GPU")
@pytest.mark.parametrize("channels", [2, 4])
@each_kind
def test_a_gpu_gives_the_result_of_the_cpu_without_synchronising(kind, channels):
    batch = random_batch((2, channels, 16, 20, 24), ignore=True, dtype=torch.float32)
    loss = kind(ignore_label=IGNORE)
    on_gpu = [tensor.to(torch.accelerator.current_accelerator()) for tensor in batch]
    on_waiting = torch.cuda.set_sync_debug_mode if torch.cuda.is_available() else lambda _: None
    on_waiting("error")
    try:
        result = value_and_gradient(lambda *given: deep_step(loss, *given), *on_gpu)
    finally:
        on_waiting("default")
    expected = value_and_gradient(lambda *given: deep_step(loss, *given), *batch)
    assert_close(result, expected, check_device=False, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    "shape", [(2, 2, 9, 20, 31), (1, 1, 40, 30), (2, 5, 7, 9, 8), (1, 40, 12, 12), (1, 300, 9, 9)], ids=str
)
@each_kind
def test_the_kernels_equal_the_operations_of_other_devices(kind, shape, monkeypatch):
    logits, labels, skeleton = random_batch(shape, ignore=shape[1] != 5, dtype=torch.float32)
    skeleton |= labels.roll(1, -1) == IGNORE
    if shape[1] == 5:  # Tied classes, channels last, a full prediction beside full labels, and no skeleton.
        logits[1, 0], labels[1], skeleton[1] = -9, 3, False
        logits = logits.round().contiguous(memory_format=torch.channels_last_3d)
    logits = logits.where(labels != IGNORE, torch.nan)
    loss = kind(ignore_label=IGNORE)
    monkeypatch.setattr(sums, "_PIECE", 1500)

    def results():
        return value_and_gradient(loss, logits, labels, skeleton), loss.with_terms(logits, labels, skeleton)

    by_kernels = results()
    for module in (sums, cbdice, maps):
        monkeypatch.setattr(module, "suits_kernels", lambda _: False)
    monkeypatch.setattr(operators, "tube", morphology.tube)
    assert_close(by_kernels, results(), rtol=1e-4, atol=2e-7, equal_nan=True)


def test_threads_change_no_bit(monkeypatch):
    batch = random_batch((2, 3, 20, 20, 20), dtype=torch.float32)
    monkeypatch.setattr(sums, "_PIECE", 1500)
    alone = value_and_gradient(CbDiceLoss(), *batch)
    monkeypatch.setattr(sums, "_LOGITS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert_close(value_and_gradient(CbDiceLoss(), *batch), alone, rtol=0, atol=0)


@pytest.mark.parametrize("wrong", [torch.nan, torch.inf])
def test_an_overflow_reaches_the_total_and_the_gradient(wrong):
    logits, labels, skeleton = random_batch((1, 3, 9, 9), dtype=torch.float32)
    logits[0, 1, 4, 4] = wrong
    value, gradient = value_and_gradient(LOSSES["skeleton-recall"](), logits, labels, skeleton)
    assert value.isnan() and gradient.isnan().any()


def on_meta(classes):
    """Return five levels of logits, and of labels."""
    logits = [
        torch.empty(2, classes, *[64 >> level] * 3, device="meta").requires_grad_() for level in range(5)
    ]
    return logits, [torch.empty_like(level[:, :1], dtype=torch.int16) for level in logits]


def test_skeleton_recall_launches_no_more_operations_than_the_stock_loss():
    logits, labels = on_meta(4)
    tubes, ours = [level.bool() for level in labels], LOSSES["skeleton-recall"]()
    options = {"batch_dice": False, "smooth": 1e-5, "do_bg": False, "ddp": False}
    stock = DC_and_CE_loss(options, {}, dice_class=MemoryEfficientSoftDiceLoss)
    with Launches() as theirs:
        DeepSupervisionWrapper(stock, halving_weights(5))(logits, labels).backward()
    with Launches() as counted:
        torch.autograd.grad(ours.with_terms(logits, labels, tubes[0], prepared=tubes)[0], logits[:-1])
    assert 100 < len(counted.operations) <= len(theirs.operations)


@each_kind
def test_torch_declares_every_operation_for_apple_gpus(kind):
    logits, labels = on_meta(3)
    with Launches() as counted:
        kind().with_terms(logits, labels, labels[0].bool())[0].backward()
    names = {
        str(operation).removeprefix("aten.").removesuffix(".default") for operation in counted.operations
    }
    assert "scatter_add_" in names and not names - declared_for_mps()


@cache
def declared_for_mps():
    table = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native" / "native_functions.yaml"
    entries = {text.partition("(")[0]: text for text in table.read_text(encoding="utf-8").split("\n- func: ")}
    for name, text in entries.items():
        if delegate := re.search(r"structured_delegate: (\S+)", text):
            entries[name] += entries[delegate[1]]
    return {name for name, text in entries.items() if re.search(r"\bMPS\b|CompositeExplicit", text)}
