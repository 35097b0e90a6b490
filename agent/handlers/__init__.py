"""Agents that are the user's own: an async function, or another framework's agent wrapped as one."""
