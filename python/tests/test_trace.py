"""Every combinator, alone and stacked, against a plain model."""

from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import Listed

END = 40
times = st.integers(-2, END + 2)
sources = st.tuples(st.dictionaries(st.integers(0, END - 1), st.sampled_from("abc"), max_size=12), st.integers(1, END))


def joined(left, right):
    """Associative, and not commutative."""
    return (left + right)[-30:]


def running(model, direction, initial=""):
    order = sorted(model)[::direction]
    return dict(zip(order, list(accumulate(map(model.get, order), joined, initial=initial))[1:], strict=True))


def before(model, time):
    return max((other for other in model if other < time), default=None)


def after(model, time):
    return min((other for other in model if other > time), default=None)


def paired(model, other, neighbour):
    return {time: f"{value}<{other.get(neighbour(other, time))}>" for time, value in model.items()}


def pair(value, neighbour):
    return f"{value}<{neighbour.force()}>"


def add(total, value):
    return joined(total.force(), value)


def add_totals(left, right):
    return joined(left.force(), right.force())


@st.composite
def traces(draw, depth=3):
    """A trace, the dictionary that it should equal, and the sources under it."""
    if depth == 0 or draw(st.integers(0, 4)) == 0:
        model, chunk = draw(sources)
        source = Listed(model, END, chunk)
        return source.trace, model, [source]
    trace, model, used = draw(traces(depth - 1))
    other, theirs, also_used = draw(traces(depth - 1))
    start, stop = draw(times), draw(times)
    choices = [
        (trace.filter(lambda value: value[-1] != "a"), {t: v for t, v in model.items() if v[-1] != "a"}),
        (trace.map(str.swapcase), {t: v.swapcase() for t, v in model.items()}),
        (trace.slice(start, stop), {t: v for t, v in model.items() if start <= t < stop}),
        (trace.merge(str.__add__, other), {t: model.get(t, "") + theirs.get(t, "") for t in model | theirs}),
        (trace.trailing_merge(pair, other), paired(model, theirs, before)),
        (trace.rev_trailing_merge(pair, other), paired(model, theirs, after)),
        (trace.scan(add, "^"), running(model, 1, "^")),
        (trace.rev_scan(add, "$"), running(model, -1, "$")),
        (trace.map(lambda value: value[-30:]).tscan(add_totals), running(model, 1)),
        (trace.map(lambda value: value[-30:]).rev_tscan(add_totals), running(model, -1)),
    ]
    return *choices[draw(st.integers(0, len(choices) - 1))], used + also_used


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(traces(), st.lists(st.tuples(st.sampled_from(["get_at", "get_before", "get_after"]), times), max_size=8))
def test_traces_equal_their_model_in_any_order_of_asking(case, questions):
    trace, model, used = case
    assert not any(source.searched for source in used)
    for method, time in questions:
        at = time if time in model else None
        expected = {"get_at": at, "get_before": before(model, time), "get_after": after(model, time)}[method]
        item = getattr(trace, method)(time)
        assert ((item.time, item.value) if item else (None, None)) == (expected, model.get(expected))
    assert [(item.time, item.value) for item in trace] == sorted(model.items())
    assert [item.time for item in reversed(trace)] == sorted(model, reverse=True)
    assert (len(trace), bool(trace)) == (len(model), bool(model))
    assert all(len(source.searched) == len(set(source.searched)) for source in used)


def test_a_time_may_lie_far_outside_the_trace():
    trace = Listed({3: "a"}, 10, 10).trace
    assert trace.get_before(10**30).time == trace.get_after(-(10**30)).time == 3


def test_a_merge_does_not_search_a_sparse_trace_past_the_answer():
    sparse, dense = Listed({0: "a"}, 1000, 10), Listed({985: "b"}, 1000, 10)
    assert sparse.trace.merge(None, dense.trace).get_before(1000).time == 985
    assert min(sparse.searched + dense.searched) == 980


def test_a_merge_without_a_function_refuses_a_clash():
    trace = Listed({3: "a"}, 10, 10).trace
    with pytest.raises(ValueError, match="both traces have an item at 3"):
        len(trace.merge(None, trace))


def test_an_accumulator_that_is_not_forced_searches_nothing():
    source = Listed(dict.fromkeys(range(1000), 1), 1000, 10)
    assert source.trace.scan(lambda total, _: total.is_forced(), None).get_before(1000).value is False
    assert min(source.searched) == 990


def test_a_tree_scan_skips_what_its_operator_does_not_force():
    source = Listed({time: time for time in range(5, 100_000, 7)}, 100_000, 10)
    assert source.trace.tscan(lambda first, _: first.force()).get_before(100_000).value == 5
    assert len(source.searched) < 1000


def test_a_scan_may_be_longer_than_the_stack():
    ones = Listed(dict.fromkeys(range(5000), 1), 5000, 500).trace
    assert ones.scan(lambda total, one: total.force() + one, 0).get_before(5000).value == 5000
