"""A batch leaves Python's cycle collector as it found it."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterator

import pytest

from agentic.runtime.collector import collect_young, seldom_collecting


@pytest.fixture(autouse=True)
def _restored() -> Iterator[None]:
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


def test_the_threshold_comes_back_when_the_last_batch_ends_even_in_failure() -> None:
    before = gc.get_threshold()
    with pytest.raises(KeyError), seldom_collecting():
        with seldom_collecting():
            pass
        assert gc.get_threshold()[0] > before[0]
        raise KeyError

    assert gc.get_threshold() == before


def test_the_programs_own_setting_stands() -> None:
    gc.set_threshold(0)
    with seldom_collecting():
        assert gc.get_threshold()[0] == 0
        gc.set_threshold(1234)

    assert gc.get_threshold()[0] == 1234


def test_cycles_are_freed_between_the_parts_of_a_batch() -> None:
    class Knot:
        pass

    with seldom_collecting():
        knots = [Knot() for _ in range(5000)]
        for knot in knots:
            knot.itself = knot
        first = weakref.ref(knots[0])
        del knots
        assert first() is not None
        collect_young()
        assert first() is None
