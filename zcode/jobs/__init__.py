"""Turning files into files without ever losing one: finding, naming, checking, writing, in parallel."""
