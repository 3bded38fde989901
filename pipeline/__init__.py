"""What people run: the command line, log reading, replay and evaluation."""
