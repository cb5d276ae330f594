"""A steady mixed load on one broker, and the judgement of whether it stays flat and responsive."""
