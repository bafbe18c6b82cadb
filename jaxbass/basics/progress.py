"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

# Called with the amount of work to come, it returns the function to call as each part is done.
Report = Callable[[float], Callable[[float], Any]]


@contextmanager
def reporting(what: str, shown: bool) -> Iterator[Report]:
    with tqdm(total=0, desc=what, disable=not shown, bar_format="{l_bar}{bar}| {elapsed}") as bar:

        def expect(work: float) -> Callable[[float], Any]:
            bar.total += work
            return lambda done: bar.update(min(done, bar.total - bar.n))

        yield expect


def silent(work: float) -> Callable[[float], Any]:
    """A `Report` that shows nothing."""
    return lambda done: None
