"""The error that a user's request or input gets."""


class UsageError(ValueError):
    """A request that cannot be carried out, found before anything runs."""
