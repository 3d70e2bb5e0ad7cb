"""Explaining and scoring a model without changing it."""
