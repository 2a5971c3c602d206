"""Zipline Factors and Filters: universe, loadings, residuals and features."""
