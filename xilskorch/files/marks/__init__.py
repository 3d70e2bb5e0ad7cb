"""Marks from mask images, tables of boxes and the files of labelling tools."""
