"""Checkpoints and snapshots, as files at an fsspec URL."""
