"""A study as jobs for make and Snakemake, and the files that `aecli init` writes."""
