"""Plain data that passes between the packages."""
