"""Fitted maps from raw columns or text to the numbers that the learners see."""
