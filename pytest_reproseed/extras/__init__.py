"""The features around the main job. Nothing outside this package imports them until they are asked for."""
