"""Long tables of series: their clock, their lags, and the dependence of their errors."""
