"""The values that pass between layers. Nothing here does I/O."""
