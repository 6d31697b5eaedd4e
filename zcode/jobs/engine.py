"""Where work runs: in this process, or on a Dask cluster that shares its file system."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from zcode.errors import InputError, MissingExtraError, OptionError

_CONNECT_SECONDS = 10


@dataclass
class Engine:
    #: Threads for one file.
    threads: int = 1
    #: A `distributed.Client`.
    client: Any = None
    #: Whether a streamed file shows its progress.
    progress: bool = False
    #: Set on Ctrl-C, for work that takes too long to wait for.
    stopping: threading.Event = field(default_factory=threading.Event)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`. A cluster runs it again if its worker dies."""
        if self.client is None:
            return function(*args)
        future = self.client.submit(function, *args, pure=False)
        while not self.stopping.is_set():
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.status == "error":
                    raise
        raise KeyboardInterrupt


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, if there is one."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise MissingExtraError("--scheduler", "dask") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError):
        raise OptionError(f"--scheduler {address} is not an address; give one like tcp://HOST:8786") from None
    except OSError:
        raise InputError(f"no Dask scheduler answers at {address}; check the address, or start one") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=3 * _CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"the cluster at {address} has no workers; start one with: dask worker"
            ) from None
        yield client
