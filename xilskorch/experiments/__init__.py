"""Experiments described in YAML: reading a spec, running it, and keeping the results."""
