"""The plugin contract, and the protocols that come with kop."""
