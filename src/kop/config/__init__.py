"""Typed settings, and reading them from a file, the environment and the command line."""

from kop.config.loader import load_settings
from kop.config.settings import Settings

__all__ = ["Settings", "load_settings"]
