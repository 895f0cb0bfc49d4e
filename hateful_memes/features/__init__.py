"""Cached encodings, precision and fast kernels."""
