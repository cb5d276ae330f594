"""Lists, checks and repairs a data directory without a broker, and so also one on which no broker starts.

Every call blocks. Only `repair` writes, or takes the lock.
"""
