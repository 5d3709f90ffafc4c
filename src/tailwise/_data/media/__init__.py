"""Texts, images and point clouds as they come: checked early, and decoded only when they are needed."""
