"""Starts a job with hooks in it, for `run`, and gathers what they report."""
