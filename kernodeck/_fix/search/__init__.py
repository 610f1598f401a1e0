"""Finds the change of packages that ends a failure, by trying changes in a throwaway copy."""
