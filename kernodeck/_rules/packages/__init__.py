"""The packages above PyTorch."""
