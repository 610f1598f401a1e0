"""What `fleet` runs on a node to learn about its network."""
