"""When to load Numba. It takes most of a second, in which NumPy codes hundreds of small images."""

#: Seconds of NumPy work to do, in all, before loading it. A program that imports zcode tends to go on
#: calling it, and so gets full speed early.
patience = 0.005
_negligible = 0.0
_spent = 0.0


def expect_one_job() -> None:
    """For the command line: load Numba only once NumPy has cost as much as loading would."""
    global patience, _negligible
    # A thumbnail takes less time to code than to read, so no number of them repays Numba's memory.
    patience, _negligible = 0.8, 3e-4


def worth_compiling(pixels: int, neighbours: int, depth: int) -> bool:
    """Count a job towards the total, and say whether the compiled kernels should do it."""
    global _spent
    per_pixel = (16 + neighbours) * 1e-10 if depth == 8 else (100 + neighbours) * depth * 1.2e-11
    seconds = 1e-4 + pixels * per_pixel + neighbours * 3e-6
    if seconds > _negligible:
        _spent += seconds
    return _spent >= patience
