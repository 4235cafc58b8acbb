"""Look-alikes of dSprites and Shapes3D that need no download."""
