"""Benchmarks. Each figure is a ratio of commands that took turns in one run."""
