"""The body of every command that turns image files into image files."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from zcode.cli.reporting import on_terminal, report
from zcode.errors import OptionError
from zcode.jobs.finding import Source
from zcode.jobs.naming import Naming
from zcode.jobs.recipe import Recipe
from zcode.jobs.running import Outcome, run

STANDARD_INPUT = "standard input"


def process(
    recipe: Recipe,
    sources: Sequence[Source],
    output: str | None,
    tag: str,
    *,
    fields: Mapping[str, str] | None = None,
    name: str | None = None,
    format: str | None = None,
    quiet: bool = False,
    as_json: bool = False,
    **running: Any,
) -> None:
    """Run `recipe` with the `files` options, and report.

    A named file's result is called STEM.TAG. A folder is mirrored into `output` by stem.
    """
    mirrors = any(source.folder is not None for source in sources)
    piped_in = Source("-") in sources
    piped_out = output == "-" or (piped_in and output is None)
    if mirrors and (output is None or piped_out):
        raise OptionError("a folder's results need a folder of their own; give one with -o")
    if (piped_in or piped_out) and (len(sources) > 1 or running.get("scheduler")):
        raise OptionError("- carries one image on this machine; give one input and no --scheduler")
    if piped_out and (as_json or format == "zarr" or sys.stdout.isatty()):
        raise OptionError(
            "standard output can carry one image file and nothing else; pipe it, or give -o FILE"
        )

    with ExitStack() as cleanup:
        if piped_in or piped_out:
            # Codecs need to seek, and a failure must send nothing, so pipes go through a file.
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="zcode-")))
            output = str(scratch / "out") + os.sep if piped_out else output
        if piped_in:
            with (scratch / "stdin").open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
            sources = [Source(str(scratch / "stdin"))]
        template = name or ("{stem}" if mirrors else f"{{stem}}.{tag}")
        naming = Naming.parse(sources, output, template, format, fields)
        outcomes = run(recipe, sources, naming, progress=on_terminal() and not quiet, **running)
        cleanup.callback(outcomes.close)
        shown = _piped(outcomes, piped_in, piped_out)
        report(shown, len(sources), quiet=quiet, as_json=as_json, print_paths=not mirrors)


def _piped(outcomes: Iterable[Outcome], piped_in: bool, piped_out: bool) -> Iterator[Outcome]:
    for outcome in outcomes:
        if piped_out and outcome.status == "done" and outcome.target:
            with outcome.target.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        yield outcome._replace(
            source=STANDARD_INPUT if piped_in else outcome.source,
            target=None if piped_out else outcome.target,
        )
