"""What `compare`, `scan`, `explain` and `keys` report."""
