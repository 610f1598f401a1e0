"""Python packages: who owns a file, what is required, and the commands that install them."""
