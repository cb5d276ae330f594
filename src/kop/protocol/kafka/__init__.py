"""The Kafka protocol. It only translates: the rules live in the rooms below."""
