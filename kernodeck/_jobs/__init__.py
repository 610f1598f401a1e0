"""The user's own job: watching it, and reaching one verdict on all its processes."""
