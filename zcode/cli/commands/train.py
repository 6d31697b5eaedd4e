from pathlib import Path
from typing import Any

import click

from zcode.cli import options


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "-o", "--output", required=True, metavar="RUN", type=click.Path(path_type=Path), help="The run's folder."
)
@options.choice("--model", ("unet2d", "unet3d", "cascade", "multiscale"), "The network.", "unet2d")
@options.choice(
    "--pooling", ("max-max", "max-min", "max", "strided"), "Z pooling, max pooling or subsampling.", "max-max"
)
@click.option("--curriculum", is_flag=True, help="Blur a quarter of the samples by 8, then 4, then 2.")
@click.option("--augment", is_flag=True, help="Rotate, flip, crop and add noise to a quarter of the samples.")
@options.choice(
    "--preset", ("quick", "paper"), "Minutes on a CPU, or the paper's sizes. Sets the options below.", "quick"
)
@click.option("--width", type=int, help="Maps in the first layer.")
@click.option("--depth", type=int, help="A U-Net's levels, or a cascade's blocks in a group.")
@click.option("--voxel", type=float, metavar="MM", help="The voxel size to train at.")
@click.option("--crop", type=float, nargs=3, metavar="MM MM MM", help="A slice's sides, then across slices.")
@options.choice("--views", ("all", "axial"), "The slicings to train on and average.")
@click.option("--epochs", type=int, help="Each ends with a validation.")
@click.option("--steps", type=int, help="Steps in an epoch.")
@click.option("--batch", type=int, help="Crops in a step.")
@click.option("--learning-rate", type=float, help="AdamW's peak rate.")
@click.option("--jitter", type=float, help="Mirror every sample; vary its contrast and noise this much.")
@click.option(
    "--speck", type=float, metavar="ML", help="Drop smaller islands beside the main tumour.  [default: 0]"
)
@click.option("--seed", type=int, help="Decides the split, first weights and crops.  [default: 0]")
@click.option("--folds", type=int, help="Hold one patient in this many out for the test.  [default: 5]")
@click.option("--fold", type=int, help="Which of those parts to hold out.  [default: 0]")
@click.option("--device", help="cpu, cuda, cuda:1...  [default: a CUDA GPU if there is one]")
@options.quiet
def train(data: Path, output: Path, device: str | None, quiet: bool, **given: Any) -> None:
    """Train a brain tumour segmenter on a BraTS folder.

    Patients are split into training, validation and test. The epoch with the best validation Dice is
    kept, and its test scores are printed. After an interruption, the same command resumes.

    \b
    Examples:
      zcode train BraTS/ -o runs/z
      zcode train BraTS/ -o runs/paper --preset paper --pooling max-min --curriculum
    """
    from zcode.nn.tumour import training
    from zcode.nn.tumour.regions import mean_scores, tabulate
    from zcode.nn.tumour.settings import choose_settings

    settings = choose_settings(**{name: value for name, value in given.items() if value is not None})
    report = training.train(data, output, settings, device=device, progress=not quiet)
    if not quiet:
        click.echo(f"Epoch {report['best_epoch']}, mean over {len(report['test'])} held-out patients:")
        click.echo(tabulate(mean_scores(list(report["test"].values()))))
