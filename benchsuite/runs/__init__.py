"""The run directory: paths, claims, status, metrics and provenance."""
