"""Looks from outside at a job that is running already, for `attach`."""
