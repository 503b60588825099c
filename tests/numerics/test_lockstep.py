from contextlib import contextmanager
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxirt.numerics.lockstep import Batching, batchable, together


@batchable()
def collatz(values, factor):
    return jnp.where(values % 2, factor * values + 1, values // 2)


def path(start, size=1):
    values, seen = np.full(size, start, np.int32), []
    while values[0] != 1:
        values = collatz(values, 3)
        seen.append(int(values[-1]))
    return seen


def by_hand(value):
    return [] if value == 1 else [after := 3 * value + 1 if value % 2 else value // 2, *by_hand(after)]


@given(
    st.lists(st.tuples(st.integers(1, 26), st.integers(1, 2)), max_size=12),
    st.sampled_from([Batching(1, False), Batching(4, False), Batching(4, True)]),
)
def test_each_job_gets_its_own_answers_whatever_its_length_and_shape(jobs, batching):
    assert together([partial(path, *job) for job in jobs], batching) == [by_hand(start) for start, _ in jobs]


def test_calls_are_batched_and_a_slow_job_holds_up_nobody():
    batches, ended = [], {}

    @contextmanager
    def counted():
        batches.append(None)
        yield

    def job(number, start):
        path(start)
        ended[number] = len(batches)

    starts = [27, *[4] * 100]  # 111 calls, and 2 for each of the others
    together([partial(job, *each) for each in enumerate(starts)], Batching(4, True), counted)
    assert max(ended[number] for number in range(1, 101)) <= 200 / 3 + 2
    assert ended[0] <= 111 + 200 / 4


def test_an_error_unwinds_every_job_before_it_is_raised():
    unwound = []

    def job(number):
        try:
            path(27 if number else 2)
            raise ZeroDivisionError
        finally:
            unwound.append(number)

    try:
        together([partial(job, number) for number in range(3)], Batching(4, False))
    except ZeroDivisionError:
        assert unwound == [0, 1, 2]
    else:
        pytest.fail("nothing was raised")
