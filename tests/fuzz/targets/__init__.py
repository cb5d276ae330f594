"""What each row of the table runs, and the seeds that it starts from."""
