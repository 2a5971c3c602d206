"""Files as people and vendors save them, to rows of prices and side tables."""
