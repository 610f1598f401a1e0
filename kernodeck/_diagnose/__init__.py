"""Judges Evidence. Everything here is pure, so a saved report can be diagnosed again."""
