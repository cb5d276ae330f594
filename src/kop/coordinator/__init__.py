"""State machines for groups, and the runtime that keeps them in `__consumer_offsets`."""
