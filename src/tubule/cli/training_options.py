"""Options that `plan`, `train`, `run`, `demo` and `predict` share. Those left out reach a command as None."""

from pathlib import Path
from typing import Any

import click

from tubule.cli import inputs, options
from tubule.execution.stages import Hardware
from tubule.integrations.nnunet.settings import LOSSES, SKELETONS, Settings
from tubule.planning import RULES


def _choice(name: str, choices: tuple[str, ...], meaning: str) -> options.Decorator:
    default = getattr(Settings(), name.removeprefix("--"))
    return click.option(name, type=click.Choice(choices), help=f"{meaning}  [default: {default}]")


dataset = click.argument("dataset", type=click.Path(path_type=Path))
source = options.together(inputs.test, inputs.split, inputs.groups, inputs.reading)
channels = click.option(
    "--channels",
    metavar="NAME,...",
    callback=lambda _context, _option, text: text and tuple(name.strip() for name in text.split(",")),
    help="What the images' channels are. CT gets nnU-Net's CT normalisation.  [default: from dataset.json]",
)
method = options.together(
    _choice("--rule", RULES, "How the patch is chosen."),
    _choice("--loss", LOSSES, "What is added to Dice + CE; dice-ce adds nothing."),
    _choice("--skeleton", SKELETONS, "The loss's skeleton; reference is that of the loss's authors."),
    click.option(
        "--epochs",
        type=click.IntRange(min=1),
        help="[default: nnU-Net's 1000, or fewer with --quick or --medium]",
    ),
    click.option(
        "--steps",
        type=click.IntRange(min=1),
        help="Steps in an epoch.  [default: nnU-Net's 250, or fewer with --quick or --medium]",
    ),
    click.option(
        "--seed", type=click.IntRange(min=0), help="Seed of the split and of training.  [default: 0]"
    ),
    click.option(
        "--mirror",
        metavar="auto|unpaired|A:B,...",
        help="Flip left and right, and swap paired classes; auto pairs them by name.  [default: no flips]",
    ),
)
settings = options.together(
    click.option(
        "--quick", is_flag=True, default=None, help="Size network, patch and steps for minutes on a CPU."
    ),
    click.option("--medium", is_flag=True, default=None, help="Size them for about an hour on a CPU."),
    method,
    click.option(
        "--patch",
        type=options.Numbers(),
        metavar="A,B,C",
        help="The patch that the rule starts from, in voxels along the axes as `plan` prints them; two for 2D.",
    ),
    click.option(
        "--focus/--no-focus",
        default=None,
        help="With --quick or --medium, train on vessels and hard background.  [default: focus]",
    ),
    click.option(
        "--mirror-axis",
        type=click.IntRange(0, 2),
        help="The left-right array axis, if the files do not tell.",
    ),
    click.option(
        "-c", "--configuration", help="The nnU-Net configuration to build on.  [default: 3d_fullres or 2d]"
    ),
)
pretrained = click.option(
    "--pretrained",
    metavar="MODEL",
    help="Start from the weights of a run, an nnU-Net model's folder or a checkpoint. Its classes may differ.",
)
refine = click.option(
    "--refine/--no-refine",
    default=None,
    help="Learn an atlas of the anatomy, and refine the network's labels with it.  [default: refine]",
)
project = options.together(
    click.option(
        "--plans", metavar="NAME|FILE", help="The plans of an nnU-Net project.  [default: nnUNetPlans]"
    ),
    click.option("--name", help="The name of the configuration to add.  [default: CONFIGURATION_tubule]"),
)
hardware = options.together(
    click.option(
        "--device", type=click.Choice(["cuda", "mps", "cpu"]), help="[default: the first that there is]"
    ),
    click.option(
        "--threads",
        type=click.IntRange(min=1),
        help="Threads to use.  [default: all cores, and up to 8 for the network]",
    ),
)
overwrite = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace results in OUT that you have changed. Training is never done again.",
)
gpus = click.option(
    "--gpus", type=click.IntRange(min=1), help="Train on several GPUs, through nnU-Net's DDP."
)


def as_hardware(values: dict[str, Any]) -> Hardware:
    """Collect what a job may use."""
    return Hardware(**{name: value for name in Hardware.__dataclass_fields__ if (value := values.get(name))})
