"""Run code that nobody has vouched for, away from the network, the home folder and the environment."""
