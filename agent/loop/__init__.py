"""The built-in loop, which drives a run with a model: prompts, budgets and summaries."""
