"""Suspects in images and series."""
