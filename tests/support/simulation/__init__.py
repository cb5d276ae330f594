"""Runs the broker's core on a simulated disk, clock and threads, so that one seed fixes a whole run and its faults."""
