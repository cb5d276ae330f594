"""The service that protocol handlers are given: names, topics, and who owns each partition."""
