"""Which hits train and which are held out."""
