"""Sweeps on a Ray cluster. Only a job's driver and the nodes import Ray, never the user's process."""
