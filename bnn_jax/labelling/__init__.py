"""Labelling by hand: sheets go out to a person, and come back filled in. docs/labelling.md describes it."""
