"""The health probe: one check that callers share, and the service that repeats it."""
