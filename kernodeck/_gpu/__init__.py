"""What the drivers' numbers and messages mean, and which builds fit which GPUs."""
