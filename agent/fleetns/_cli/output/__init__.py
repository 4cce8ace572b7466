"""Results as text, tables, JSON, CSV, Markdown and GitHub's annotations."""
