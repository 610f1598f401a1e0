"""This build of PyTorch and this machine do not go together."""
