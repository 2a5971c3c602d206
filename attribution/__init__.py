"""From SHAP values to Sharpe, and from there to feature multipliers."""
