"""Changes the packages of one environment, and can put them back."""
