"""Rows with their labels and masks, whatever form they came in."""
