"""`label`, and how it gathers each specimen's labels, curve and stages."""
