"""The poster's studies."""
