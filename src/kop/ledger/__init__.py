"""Logs as chains of ledgers, and the stores that keep ledgers."""
