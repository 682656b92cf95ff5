# Snakemake reads this automatically. A run tries every specimen, and prints a line for each job.
keep-going: true
quiet: [rules, host]
