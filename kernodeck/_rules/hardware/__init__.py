"""What a GPU reports of its own faults."""
