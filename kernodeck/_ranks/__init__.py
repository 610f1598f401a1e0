"""What a job's processes are, where each one waits, and for whom."""
