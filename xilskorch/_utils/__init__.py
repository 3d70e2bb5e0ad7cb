"""Names, seeds, devices, files and optional imports, for all layers."""
