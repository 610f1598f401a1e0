"""A check of one interpreter: collects its evidence, and builds the report."""
