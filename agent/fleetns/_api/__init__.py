"""The public calls and their options, and the one place that assembles sources and engine."""
