"""Groups that speak the consumer protocol of KIP-848, in which the coordinator assigns the partitions."""
