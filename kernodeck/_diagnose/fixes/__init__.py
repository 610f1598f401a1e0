"""Turns a diagnosis into the one command that mends it. Nothing here runs anything."""
