"""One pass: read, plan, record in the ledger, write, report."""
