"""The embedded ledger store: a file for each ledger, and one journal for all of them."""
