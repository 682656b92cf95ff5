"""Labels and damage stages of hits. docs/stages.md gives the rules and their reasons."""
