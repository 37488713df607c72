"""Linear heads that are fitted in closed form on constant features."""
