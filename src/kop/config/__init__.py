"""Typed settings, and reading them from a file, the environment and the command line."""
