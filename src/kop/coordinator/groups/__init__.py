"""Groups and their offsets. Only `coordinator` waits; the rest is synchronous, and reads no clock."""
