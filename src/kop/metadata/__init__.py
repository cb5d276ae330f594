"""Small, versioned, durable values: what exists and where it is kept."""
