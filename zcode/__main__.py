"""The `zcode` program: the commands, in a process of their own."""

import gc
import os


def launch() -> None:
    # Start-up is most of a small job. The collector would search the imported modules again and again,
    # and once more at exit; and OpenBLAS's idle threads would spin on the cores that a batch needs.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from zcode.cli import main

    try:
        main(prog_name="zcode")
    finally:
        gc.freeze()


if __name__ == "__main__":
    launch()
