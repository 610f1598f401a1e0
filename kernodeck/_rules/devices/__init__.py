"""Which GPUs are visible, and whether they take work."""
