"""Scores to weights, turnover, costs and Sharpe, with the gradient."""
