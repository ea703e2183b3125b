"""All SQL: the ledger, the outbox and their migrations."""
