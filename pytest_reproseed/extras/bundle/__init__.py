"""Write a reproduction on one machine, and check and replay it on another."""
