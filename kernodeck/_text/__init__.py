"""Reads text as lines with ranks, and finds phrases in it. Nothing here judges."""
