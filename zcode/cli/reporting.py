"""Telling the user what happened. Results go to standard output, messages to standard error."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from zcode.jobs.running import Outcome

T = TypeVar("T")

_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def say(message: str) -> None:
    """One line on standard error. A file name cannot break it, or steer the terminal."""
    line = message.translate(_CONTROLS).encode(errors="backslashreplace").decode()
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)  # Above any progress bar.
    else:
        click.echo(line, err=True)


def on_terminal() -> bool:
    return sys.stderr.isatty()


def with_progress(items: Iterable[T], total: int, *, quiet: bool = False) -> Iterator[T]:
    """`items`, with a progress bar where there are several and someone is watching."""
    if quiet or total < 2 or not on_terminal():
        return iter(items)
    from tqdm import tqdm

    return iter(tqdm(items, total=total, unit="file", leave=False))


def report(
    outcomes: Iterable["Outcome"],
    total: int,
    *,
    quiet: bool = False,
    as_json: bool = False,
    print_paths: bool = True,
) -> None:
    """Show each outcome as it comes, then a summary; exit with 1 if a file failed."""
    counts: Counter[str] = Counter()
    for source, status, target, error, notes in with_progress(outcomes, total, quiet=quiet):
        counts[status] += 1
        if error:
            say(f"Error: {source}: {error}")
        elif not quiet:
            for note in ["up to date"] if status == "skipped" and print_paths else notes:
                say(f"{source}: {note}")
        if as_json:
            output = str(target) if target else None
            line = {"input": source, "output": output, "status": status, "error": error, "notes": list(notes)}
            click.echo(json.dumps(line))
        elif status == "planned":
            click.echo(os.fsencode(f"{source} -> {target}"))
        elif target and print_paths and not error and not quiet:
            click.echo(os.fsencode(target))
    if not quiet and (total > 1 or not print_paths):
        first = f"{counts['planned']} planned" if counts["planned"] else f"{counts['done']} done"
        say(f"{first}, {counts['skipped']} skipped, {counts['failed']} failed")
    if counts["failed"]:
        raise click.exceptions.Exit(1)
