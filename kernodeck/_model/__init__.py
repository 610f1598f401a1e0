"""The data that flows through a check: Target and Plan in, Evidence between, Report out."""
