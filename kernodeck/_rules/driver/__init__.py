"""The GPU's driver."""
