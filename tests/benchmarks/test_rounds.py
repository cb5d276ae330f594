from benchmarks.rounds import is_steady
from benchmarks.rows import Figure, Reading


def rounds(figure, *values, jit_share=0.0):
    return [{figure: Reading(value, jit_busy=jit_share)} for value in values]


def test_one_round_cannot_show_a_steady_broker():
    assert not is_steady(rounds(Figure.PRODUCE_RATE, 100))


def test_a_broker_is_steady_once_its_rate_stops_rising():
    assert not is_steady(rounds(Figure.PRODUCE_RATE, 100, 150))
    assert is_steady(rounds(Figure.PRODUCE_RATE, 100, 150, 155))


def test_a_broker_is_steady_once_its_latency_stops_falling():
    assert not is_steady(rounds(Figure.P99, 9, 5))
    assert is_steady(rounds(Figure.P99, 9, 5, 6))


def test_a_broker_is_not_steady_while_it_compiles():
    assert not is_steady(rounds(Figure.PRODUCE_RATE, 100, 100, jit_share=0.3))
