"""From ref updates to pushes: which commits each one added and dropped."""
