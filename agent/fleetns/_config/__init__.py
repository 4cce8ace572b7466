"""Configuration documents, as validated models."""
