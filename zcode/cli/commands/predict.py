import json
from pathlib import Path
from typing import Any

import click

from zcode.cli import options
from zcode.cli.reporting import say

_existing = click.Path(exists=True, path_type=Path)
_new = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", type=_existing)
@click.argument("scan", type=_existing)
@click.option("-o", "--output", required=True, type=_new, help="The labels: .nii.gz or .nii.")
@click.option("--overlay", type=_new, help="Also draw three slices through the tumour, as a .png.")
@click.option("--truth", type=_existing, help="Labels to score against.  [default: the scan's seg file]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Decides tied votes.")
@click.option("--device", help="cpu, cuda, cuda:1...  [default: a CUDA GPU if there is one]")
@click.option("--json", "as_json", is_flag=True, help="Print the output's path and the scores as JSON.")
@options.force
@options.quiet
def predict(
    runs: tuple[Path, ...], scan: Path, output: Path, as_json: bool, quiet: bool, **given: Any
) -> None:
    """Segment a brain tumour with trained runs. Not for diagnosis.

    SCAN is a patient's folder, or any one of its four modalities. Several runs vote on each voxel.
    With ground truth, it prints each region's Dice, recall and precision.

    \b
    Example:
      zcode predict runs/z BraTS/HGG/Brats18_2013_3_1 -o labels.nii.gz --overlay labels.png
    """
    from zcode.nn.tumour import labelling
    from zcode.nn.tumour.regions import tabulate

    result = labelling.predict(runs, scan, output, **given)
    if as_json:
        click.echo(json.dumps({"output": str(output), "scores": result.scores, "notes": result.notes}))
    elif not quiet:
        for note in result.notes:
            say(note)
        click.echo(bytes(output))
        if result.scores:
            click.echo(tabulate(result.scores))
