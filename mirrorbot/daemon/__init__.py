"""The long-running form: schedule, reload, webhooks, metrics."""
