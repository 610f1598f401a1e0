"""Checks many machines, and compares them."""
