from benchmarks.machine import TICK_SECONDS, cpu_seconds_in


def test_cpu_time_is_user_plus_system_whatever_the_command_is_called():
    stat = "42 (C2 (odd) name) S 1 42 42 0 -1 4194304 900 0 3 0 250 50 7 9 20 0 31 0 12345 0 0"
    assert cpu_seconds_in(stat) == 300 * TICK_SECONDS
