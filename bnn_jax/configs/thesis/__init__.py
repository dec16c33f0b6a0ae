"""The thesis's studies, each named for the first figure or table that it gives."""
