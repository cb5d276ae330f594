"""One partition's meaning on top of its log: offsets, producer state, time lookup and retention."""
