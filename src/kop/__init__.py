"""A broker for Kafka clients that stores partitions as ledgers."""
