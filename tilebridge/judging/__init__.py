"""What a result should be, where it is not, and whose block that is."""
