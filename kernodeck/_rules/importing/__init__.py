"""`import torch` fails."""
