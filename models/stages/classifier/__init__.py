"""Features to posteriors, with kernel SVMs held as plain arrays."""
