"""`tubule predict` beside nnU-Net's own predictor, with its mirroring off, on one thread and in CPU seconds.

    python benchmarks/prediction.py                      # large, then full
    python benchmarks/prediction.py large --scale 1 --no-peers
    python benchmarks/prediction.py trained MODEL SCAN
    python benchmarks/prediction.py full --no-peers --fast-paths   # also without each hand-tuned path

`large` and `full` need no training: their weights are set by hand so that a voxel's intensity gives its class.
Such a network costs what a trained one does, and its output is as sparse.
"""

import harness  # isort: skip

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

PAPER_SHAPE = (441, 441, 686)
SCALE = {"mean": 0, "std": 100, "median": 500, "min": -1, "percentile_00_5": 0, "percentile_99_5": 4100}


def torch_norm(tile, norm, slope):
    from torch.nn import functional

    tile.copy_(
        functional.leaky_relu_(
            functional.instance_norm(tile.T[None], None, None, norm.weight, norm.bias), slope
        )[0].T
    )


FAST_PATHS = {
    "Without any rewriting": (
        "tubule.integrations.nnunet.networks._accelerated",
        lambda network: network.eval(),
    ),
    "Without Winograd's convolution": ("tubule.inference.winograd.suits", lambda *_: False),
    "With torch's instance norm": ("tubule.inference.speed._normalise", torch_norm),
}


def child(*arguments):
    """Return the CPU seconds and peak MB of one of the functions below, and the times that it noted."""
    with tempfile.TemporaryDirectory() as folder:
        noted = Path(folder, "times.json")
        cost = harness.command_cost(sys.executable, __file__, "child", noted, *map(str, arguments), repeats=1)
        return *cost, json.loads(noted.read_text())


def timed_child(noted, name, *arguments):
    """Note the time in the network, and in all else after the imports."""
    import torch
    from dynamic_network_architectures.architectures.unet import PlainConvUNet

    torch.set_num_threads(1)
    torch.set_num_threads = lambda _: None
    times, forward = {"network": 0.0, "tiles": 0}, PlainConvUNet.forward

    def timed(network, tiles):
        start = time.process_time()
        outputs = (pointwise if name == "peer without network" else forward)(network, tiles)
        times["network"] += time.process_time() - start
        times["tiles"] += len(tiles)
        return outputs

    def pointwise(network, tiles):
        last = network.decoder.seg_layers[-1]
        return tiles * last.weight[:, 0] + last.bias[:, None, None, None]

    PlainConvUNet.forward = timed
    if name in FAST_PATHS:
        mock.patch(*FAST_PATHS[name]).start()
    work = (peer if name.startswith("peer") else ours)(*arguments)
    start = time.process_time()
    work()
    Path(noted).write_text(json.dumps(times | {"rest": time.process_time() - start - times["network"]}))


def ours(model, scan, out, *options):
    import tubule.cli.predict
    import tubule.integrations.nnunet.model

    line = ["predict", model, scan, "-o", out, "--threads", "1", "--no-refine", "--overwrite", *options]
    return lambda: tubule.cli.main(line, standalone_mode=False)


def peer(model, scan, out):
    """nnU-Net's predictor without its worker processes, which is its fastest on one thread."""
    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(model, None)
    return lambda: predictor.predict_from_files_sequential([[scan]], [out.removesuffix(".nii.gz")])


def with_torch_resampler(model, folder):
    from stock_models import TORCH_RESAMPLER

    plans = json.loads((shutil.copytree(model, folder) / "plans.json").read_text())
    for configuration in plans["configurations"].values():
        configuration.update(TORCH_RESAMPLER)
    (folder / "plans.json").write_text(json.dumps(plans))
    return folder


def thresholding_model(folder, classes, *, found=255, **options):
    """Only the first `found` classes occur; nnU-Net's float16 overflows on more under instance norm."""
    import torch
    from stock_models import write_model

    labels = {"background": 0} | {f"class {value}": value for value in range(1, classes)}
    model = write_model(folder, labels=labels, scheme="CTNormalization", intensities=SCALE, **options)
    checkpoint = torch.load(file := model / "fold_0" / "checkpoint_final.pth")
    last = options["architecture"]["arch_kwargs"]["n_stages"] - 2
    for key, values in checkpoint["network_weights"].items():
        if ".all_modules." in key or key.startswith("decoder.encoder"):
            continue  # Other names of the same tensors.
        values.fill_(key.endswith(("norm.weight", "running_var")))
        if key.startswith(("encoder.stages.0.", f"decoder.stages.{last}.")) and key.endswith("conv.weight"):
            values[0, values.shape[1] // 2 if values.shape[1] > len(values) else 0, 1, 1, 1] = 1
    head, value = f"decoder.seg_layers.{last}", torch.arange(classes)
    checkpoint["network_weights"][f"{head}.weight"][:, 0, 0, 0, 0] = 16 * value * (value <= found)
    checkpoint["network_weights"][f"{head}.bias"][:] = -8 * value.clamp(max=found + 1) ** 2
    torch.save(checkpoint, file)
    return model


def write_scan(path, labels, spacing):
    """Write noise below zero, which the model clips, and 100 times its class in each vessel."""
    from tubule.io import write_image
    from tubule.volume import Grid, Image

    scan = np.random.default_rng(0).integers(-40, 0, labels.shape[::-1], np.int16).T
    scan[labels > 0] = 100 * labels[labels > 0].astype(np.int16)
    write_image(path, Image(scan[None], Grid.from_spacing(labels.shape, spacing)))
    return path


def brain_vessels(shape, classes):
    """Stretch a brain's arteries and veins to a shape."""
    from tubule import read_labels

    labels = read_labels(min((harness.DATA / "topbrain" / "labelsTr").iterdir())).array
    nearest = (np.arange(new) * old // new for old, new in zip(labels.shape, shape, strict=True))
    return np.array([0, *(1 + np.arange(255) % (classes - 1))], np.uint8)[labels[np.ix_(*nearest)]]


def compare(scratch, model, scan, peer_name, *, peers=True, exact=False, fast_paths=False):
    contestants = {"Tubule": ("tubule", model, scan, scratch / "default.nii.gz")}
    if fast_paths:
        contestants |= {name: (name, model, scan, scratch / "plain.nii.gz") for name in FAST_PATHS}
    if exact:
        contestants["Tubule, `--exact`"] = ("tubule", model, scan, scratch / "exact.nii.gz", "--exact")
    if peers:
        contestants["nnU-Net"] = (peer_name, model, scan, scratch / "stock.nii.gz")
    if peers == "both":
        other = with_torch_resampler(model, scratch / "torch")
        contestants["nnU-Net, torch's resampler"] = (peer_name, other, scan, scratch / "torch.nii.gz")
    harness.print_header(
        "Predictor", "Whole (s)", "Peak MB", "Tiles", "Network (s)", "All else but imports (s)"
    )
    for name, arguments in contestants.items():
        seconds, peak, times = child(*arguments)
        harness.print_row(name, seconds, peak, times["tiles"], times["network"], times["rest"])


def large(scratch, options):
    """A quick network at another spacing. The peers' network is left out, as only the rest is compared."""
    from stock_models import architecture

    shape = [round(size * options.scale) for size in PAPER_SHAPE]
    network = architecture(3, (8, 16, 32, 64), norm="BatchNorm")
    model = thresholding_model(scratch, options.classes, patch=(40, 40, 40), architecture=network)
    scan = write_scan(scratch / "scan.nii.gz", brain_vessels(shape, options.classes), (0.95,) * 3)
    print(f"\n{shape}, {options.classes} classes")
    compare(scratch, model, scan, "peer without network", peers=options.peers and "both")


def full(scratch, options):
    """The network and patch that nnU-Net planned for TopBrain, on a middle part of a scan."""
    from tubule import evaluate, read_labels

    plans = json.loads((harness.DATA / "topbrain" / "nnUNetPlans.json").read_text())
    planned = plans["configurations"]["3d_fullres"]
    model = thresholding_model(
        scratch, 41, found=1, patch=planned["patch_size"], architecture=planned["architecture"]
    )
    labels = brain_vessels((286, 365, 206), 41)
    sides = np.maximum(np.multiply(labels.shape, options.scale), planned["patch_size"][::-1]).astype(int)
    box = tuple(
        slice((size - side) // 2, (size + side) // 2) for size, side in zip(labels.shape, sides, strict=True)
    )
    print(f"\n{sides.tolist()}, 41 classes")
    scan = write_scan(scratch / "scan.nii.gz", labels[box], (1, 1, 1))
    compare(scratch, model, scan, "peer", peers=options.peers, exact=True, fast_paths=options.fast_paths)
    agreement = evaluate(
        *(read_labels(scratch / f"{name}.nii.gz") for name in ("exact", "default")), metrics="dice"
    )
    print(f"\nThe mean Dice with the labels of `--exact` is {agreement.summary['dice']:.4f}.")


def trained(scratch, options):
    """Also compare the labels. A piece of nnU-Net's is lost if no voxel of it is found."""
    from tubule import evaluate, read_labels

    compare(
        scratch,
        options.model,
        options.scan,
        "peer",
        peers=options.peers,
        exact=True,
        fast_paths=options.fast_paths,
    )
    if not options.peers:
        return
    stock = read_labels(scratch / "stock.nii.gz")
    count, pieces = stock.foreground.components()
    pieces = np.repeat(pieces, stock.foreground.lengths)
    harness.print_header("Beside nnU-Net's labels", "Mean Dice", "Dice of all voxels", "Largest piece lost")
    for name in ("exact", "default"):
        own = read_labels(scratch / f"{name}.nii.gz")
        there = own.array[tuple(stock.foreground.voxels.T)]
        agreeing = (
            2 * np.sum(there == stock.foreground.labels) / (stock.foreground.count + own.foreground.count)
        )
        lost = np.bincount(pieces)[np.bincount(pieces, there > 0, count) == 0].max(initial=0)
        harness.print_row(name, f"{evaluate(stock, own).summary['dice']:.4f}", f"{agreeing:.4f}", int(lost))


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        sys.exit(timed_child(*sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["large", "full", "trained"])
    parser.add_argument("model", nargs="?", type=Path, help="A model's folder whose classes count from 1.")
    parser.add_argument("scan", nargs="?", type=Path)
    parser.add_argument("--scale", type=float, default=0.4, help="Of each side of the scan.")
    parser.add_argument("--classes", type=int, default=24)
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--fast-paths", action="store_true")
    options = parser.parse_args()
    for part in [options.part] if options.part else ["large", "full"]:
        with tempfile.TemporaryDirectory() as folder:
            globals()[part](Path(folder), options)
