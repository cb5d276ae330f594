"""A broker for Kafka clients that stores partitions as ledgers.

`kop.Broker` and `kop.spark` load on first use: pytest imports this package in every run, and Spark is an extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kop import spark as spark
    from kop.embedded import Broker

__all__ = ["Broker"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "Broker":
            return import_module("kop.embedded").Broker
        if name in ("errors", "spark"):
            return import_module(f"kop.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version("kop")
        raise AttributeError(f"module 'kop' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

else:
    __version__: str
