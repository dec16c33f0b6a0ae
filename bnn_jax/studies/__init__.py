"""The studies that are more than a config: their numbers and their figures."""
