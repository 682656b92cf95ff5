"""Write manifest.csv and stages.csv into a clone of B. Barriga-Machado's PLA tension tests.

    make pla-tables DATA=Damage_identification_AE_AI

The data is at github.com/ByronGermanB/Damage_identification_AE_AI (MIT licence, commit 2df7c54).
"""

import math
import sys
from pathlib import Path

from vallenae.io import TraDatabase

# The number of each specimen's last waveform before rupture, after that author's cut-offs.
LAST_BEFORE_RUPTURE = {
    "P0_2": 111, "P0_4": 401, "P0_5": 385, "P45_2": 97, "P45_3": 180, "P45_4": 304,
    "P90_1": 28, "P90_2": 56, "P90_3": 130, "P0_90_1": 200, "P0_90_3": 474, "PQ_1": 211,
    "PQ_2": 109, "P0_A1": 147, "P0_A2": 140, "P90_A2": 27, "P90_A3": 71,
}  # fmt: skip
DIRECTION_DEG = {"P0": "0", "P45": "45", "P90": "90"}


def tables(clone: Path) -> dict[str, str]:
    """The text of both tables, by file name."""
    manifest = ["specimen,file,load,layup,direction_deg"]
    stages = ["specimen,stage,start_s,end_s"]
    for name, last in LAST_BEFORE_RUPTURE.items():
        file, layup = f"Datos_EA/{name}/{name}.tradb", name[:-1].rstrip("_")
        manifest.append(
            f"{name},{file},Datos_MTS/{name}.csv,{layup},{DIRECTION_DEG.get(layup, '')}"
        )
        with TraDatabase(str(clone / file)) as database:
            times = {record.trai: record.time for record in database.iread(raw=True)}
        rupture_s, end_s = (times[last] + times[last + 1]) / 2, math.ceil(max(times.values())) + 1
        stages.append(f"{name},before_rupture,0,{round(rupture_s, 6)}")
        stages.append(f"{name},rupture,{round(rupture_s, 6)},{end_s}")
    return {"manifest.csv": "\n".join(manifest) + "\n", "stages.csv": "\n".join(stages) + "\n"}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for file_name, text in tables(folder).items():
        (folder / file_name).write_text(text)
