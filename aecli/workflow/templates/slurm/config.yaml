# snakemake --profile slurm
# One Slurm job takes each specimen up to extract. The training jobs follow.
executor: slurm
jobs: 50
latency-wait: 60
printshellcmds: true

default-resources:
  mem_mb: 1000
  runtime: 60  # minutes
  # slurm_partition: "short"
  # slurm_account: "rock-lab"

set-resources:
  summarize: {mem_mb: 4000}
  cluster_hits: {mem_mb: 4000}
  select: {mem_mb: 4000}
  train_on_features: {mem_mb: 4000, runtime: 120}
  train_on_waveforms: {mem_mb: 8000, runtime: 480}  # for a GPU add, say, gres: "gpu:1"
  evaluate: {mem_mb: 4000, runtime: 120}

set-threads:
  train_on_waveforms: 2  # raise this to what a node offers
