"""The results folder: its log, and the cube that is made from the log."""
