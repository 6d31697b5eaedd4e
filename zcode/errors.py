"""Errors whose message tells a user what arrived, why it cannot work and what to do."""


class ZcodeError(Exception):
    """Base of every error that zcode raises on purpose."""


class OptionError(ZcodeError, ValueError):
    """An option has a value that cannot work. The command line exits with 2."""


class InputError(ZcodeError, ValueError):
    """An array or a file cannot be processed as asked. The command line exits with 1."""


class MissingExtraError(ZcodeError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs zcode[{extra}]; in a clone of zcode, run: pip install ".[{extra}]"'
        )
