"""The rules about a job that `run` or `attach` has watched."""
