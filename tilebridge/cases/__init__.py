"""A case, and the files that hold one."""
