"""The command-line programs. They alone may change the process: its signals, logging, limits and collector."""
