"""Reads compiled packages from their files. Nothing of them is loaded."""
