"""Transactional copiers, and the judge of what they did."""
