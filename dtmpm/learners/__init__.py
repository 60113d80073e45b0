"""The training loops, written in engine passes."""
