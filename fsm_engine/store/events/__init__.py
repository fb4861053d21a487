"""The rows behind events: mailboxes, identifiers, early events, tasks and refusals."""
