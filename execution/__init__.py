"""Inside zipline: fills, commissions, borrow and the order log."""
