"""What an input stands for: one study or a cohort, from a table, a folder or BIDS."""
