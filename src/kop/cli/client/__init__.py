"""The commands' work on a running broker, done with kafka-python's clients. It knows nothing particular to kop."""
