"""What is saved and read back: reports, trials, and the explanation of a file."""
