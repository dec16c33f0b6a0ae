"""Data sets, their readers, and how they are split, scaled and augmented."""
