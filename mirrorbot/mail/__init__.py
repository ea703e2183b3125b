"""From pushes to finished messages."""
