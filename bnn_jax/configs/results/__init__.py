"""The studies of docs/results.md, at the sizes that were run."""
