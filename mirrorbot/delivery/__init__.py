"""Takes mail from the outbox to SMTP, a sendmail command or a Maildir."""
