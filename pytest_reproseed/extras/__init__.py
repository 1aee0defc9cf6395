"""These features surround the main job. Nothing else imports them until they are asked for."""
