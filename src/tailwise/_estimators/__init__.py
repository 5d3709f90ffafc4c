"""The two estimators, which put the parts together behind scikit-learn's interface."""
