"""The main job, for any subject. Begin with `driver.py`."""
