#!/bin/sh
# How the simulated files beside this script were made, at schema 2. Once it is released they are
# never made again: a later schema gets a folder of its own.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cd "$(mktemp -d)"
aecli simulate demo --specimens 2 --hits 25
for file in demo/recordings/*; do
    name=$(basename "$file" .flac)
    aecli acquire "$file" -o "raw/$name.h5"
    aecli detect-hits "raw/$name.h5" -o hits.h5 --config demo/aecli.toml
    aecli label hits.h5 -o labelled.h5 --manifest demo/manifest.csv --clock-offset-s 0
    aecli filter labelled.h5 -o "hits/$name.h5" --keep 'counts >= 2'
    aecli extract "hits/$name.h5" -o "features/$name.h5"
done
mkdir kept
cp hits/sim_hard_1.h5 kept/hits.h5
cp features/sim_hard_1.h5 kept/features.h5
cp raw/sim_hard_1.h5 kept/recording.h5

small="--target material --fold-networks 1 --whole-networks 1"
aecli select features/* -o kept/selection.h5 --target material --keep 5
aecli train-svm features/* -o kept/svm.h5 --selection kept/selection.h5
aecli train-svm features/* -o kept/number.h5 --target load_share --task number
aecli train-mlp features/* -o kept/mlp.h5 $small --hidden-width 8
aecli train-cnn hits/* -o kept/cnn.h5 $small --widths 4,4 --lstm-width 4
aecli evaluate kept/svm.h5 features/* -o kept/evaluation.h5
for model in svm number mlp; do
    aecli predict "kept/$model.h5" kept/features.h5 -o "kept/$model-predictions.h5"
done
aecli predict kept/cnn.h5 kept/hits.h5 -o kept/cnn-predictions.h5
aecli summarize features/* -o kept/summary.h5 --by material
aecli cluster features/sim_hard_* -o kept/clusters.h5 --clusters 2
aecli monitor demo/recordings/sim_hard_1.flac -o kept/monitored.h5 --config demo/aecli.toml \
    --alarm 'amplitude_db > 50' --hold-s 0

aecli simulate core --study core --specimens 1 --hits 30
aecli acquire core/recordings/* -o core.h5
aecli detect-hits core.h5 -o hits.h5 --config core/aecli.toml
aecli pick hits.h5 -o picked.h5
aecli locate picked.h5 -o kept/events.h5 --sensors core/sensors.csv --config core/aecli.toml
aecli summarize kept/events.h5 -o kept/events-summary.h5

# For the calibration, pencil breaks at known places on a cube, as a table of picks.
python - <<'END'
import itertools

import numpy as np

rng = np.random.default_rng(0)
sensors, sources = np.array([*itertools.product((0, 100), repeat=3)]), rng.uniform(0, 100, (12, 3))
sources[np.arange(12), np.arange(12) % 3] = np.arange(12) % 2 * 100
event, channel = np.indices((12, 8)).reshape(2, -1)
travel_s = np.linalg.norm(sources[event] - sensors[channel], axis=1) / 5e6
picks = np.c_[event + 1, channel + 1, event + travel_s + rng.normal(0, 1e-7, 96), np.ones(96)]
for name, header, rows in (
    ("sensors", "channel,x_mm,y_mm,z_mm", np.c_[1:9, sensors]),
    ("sources", "event,x_mm,y_mm,z_mm", np.c_[1:13, sources]),
    ("breaks", "event,channel,time_s,simulated", picks),
):
    np.savetxt(f"{name}.csv", rows, "%.12g", ",", header=header, comments="")
END
aecli acquire breaks.csv -o breaks.h5
aecli calibrate breaks.h5 -o kept/calibration.h5 --sensors sensors.csv --sources sources.csv
cp kept/*.h5 "$here"
