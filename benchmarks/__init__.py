"""kop and Apache Kafka side by side; docs/performance.md has the method."""
