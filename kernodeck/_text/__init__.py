"""Reads text as lines with ranks, as phrases and as tracebacks. Nothing here judges."""
