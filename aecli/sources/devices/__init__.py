"""Live sources: serial ports and the protocols spoken on them."""
