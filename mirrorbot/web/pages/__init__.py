"""The read-only pages. All of this runs in worker processes, away from webhooks and syncs."""
