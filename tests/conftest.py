import inspect

import pytest
import uvloop
from hypothesis import HealthCheck, settings

# Speed is for the benchmark to judge, and a run must not depend on luck.
settings.register_profile("kop", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("kop")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an `async def` test on a loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    uvloop.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True
