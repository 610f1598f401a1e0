"""Chooses the event that ended a job, and classifies it by running the rules."""
