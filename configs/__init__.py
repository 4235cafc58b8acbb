"""The bundled run configs."""
