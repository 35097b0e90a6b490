"""`midrun serve`: the HTTP API, the console, and the processes behind them."""
