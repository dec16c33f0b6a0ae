"""The tables and pictures of docs/results.md, made from the small files in docs/results/."""
