"""Compilers and the CUDA toolkit."""
