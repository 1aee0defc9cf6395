"""Search, proof and verification. Pure: steps are indexes, and replays and the clock are passed in."""
