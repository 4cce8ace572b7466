"""The guard and the shield: their manifests, and what the shield's webhook answers. Pure."""
