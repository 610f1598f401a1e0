"""`fleet --network`: collectives between the nodes, and the search for the one at fault."""
