"""From log files to a verdict: reads them, makes their events, and explains the root."""
