"""What ends a candidate, or the whole search."""


class Impossible(Exception):
    """It ends one candidate. The text says why."""


class Obstacle(Exception):
    """It ends the search, as a lost network does. The text says what it is."""


class Interrupted(Exception):
    """The user has asked kernodeck to stop."""
