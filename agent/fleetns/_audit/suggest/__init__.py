"""The patch that raises each fleet file to the strictest level that is safe."""
