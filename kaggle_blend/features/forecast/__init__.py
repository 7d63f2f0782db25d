"""Features for series that run on into test: their levels, seasons, holidays and lags."""
