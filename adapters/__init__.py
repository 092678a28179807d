"""Connections to outside systems, one file or folder each."""
