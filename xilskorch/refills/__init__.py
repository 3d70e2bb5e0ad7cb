"""Other contents for the marked part of a row."""
