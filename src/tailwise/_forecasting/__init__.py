"""`Forecaster` and `backtest`, as a layer over the estimators."""
