"""What the commands that select, train, evaluate and predict share."""
