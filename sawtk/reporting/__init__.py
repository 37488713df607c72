"""Renders results as HTML, plots, tables and console text."""
