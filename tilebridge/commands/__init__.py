"""What `compare`, `explain` and `keys` report."""
