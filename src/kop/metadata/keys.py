"""The keys that both a broker and those who read its storage without it go by. docs/storage-format.md has them all."""

CLUSTER = "/cluster"
TOPICS = "/topics"
CHAINS = "/managed-ledgers"
CURSORS = "/cursors"
