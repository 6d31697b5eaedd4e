"""Whole numbers as sums of Fibonacci numbers."""

from collections.abc import Iterator
from operator import index
from typing import SupportsIndex

from zcode.errors import InputError

LARGEST = 2**32 - 1


def terms_up_to(limit: int) -> list[int]:
    """The Fibonacci numbers 1, 2, 3, 5, ... that do not exceed `limit`."""
    terms = []
    term, following = 1, 2
    while term <= limit:
        terms.append(term)
        term, following = following, term + following
    return terms


def decompose(number: SupportsIndex) -> tuple[int, ...]:
    """The Zeckendorf set of `number`: its one sum of non-consecutive Fibonacci numbers, largest first.

    Examples
    --------
    >>> decompose(255)
    (233, 21, 1)
    """
    number = _natural(number)
    # Taking the largest term that fits, again and again, never takes two consecutive ones.
    return next(_sums(number, terms_up_to(number)))


def partitions(number: SupportsIndex) -> list[tuple[int, ...]]:
    """Every sum of distinct Fibonacci numbers that gives `number`, the Zeckendorf set first.

    Examples
    --------
    >>> partitions(8)
    [(8,), (5, 3), (5, 2, 1)]
    """
    number = _natural(number)
    return list(_sums(number, terms_up_to(number)))


def _sums(number: int, terms: list[int]) -> Iterator[tuple[int, ...]]:
    if number == 0:
        yield ()
    usable = [term for term in terms if term <= number]
    while usable and sum(usable) >= number:
        term = usable.pop()
        for rest in _sums(number - term, usable):
            yield (term, *rest)


def _natural(number: SupportsIndex) -> int:
    if not hasattr(number, "__index__") or not 0 <= index(number) <= LARGEST:
        raise InputError(f"{number!r} cannot be coded; give a whole number from 0 to {LARGEST}")
    return index(number)
