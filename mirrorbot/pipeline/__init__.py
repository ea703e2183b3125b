"""The pipeline, and the workers that run it."""
