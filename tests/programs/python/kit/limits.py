"""Reached only as an attribute of its package."""

MOST = 5
