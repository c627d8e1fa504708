"""What turns the three apps into a running installation."""
