"""The pipeline, and the workers that run it.

What writes mail is imported only where it is needed: cron starts `sync` often, and mostly in vain.
"""
