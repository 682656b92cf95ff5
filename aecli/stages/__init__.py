"""Labels and damage stages of hits. docs/stages.md describes the rules."""
