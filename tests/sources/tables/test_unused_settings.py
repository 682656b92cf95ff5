"""No table setting is accepted and then does nothing."""

import pytest

from aecli.errors import AecliError
from aecli.settings.acquire import AcquireSettings, TableSettings
from aecli.settings.config import load_settings
from aecli.sources.tables.reader import check_label_settings
from aecli.sources.tables.source import read_text_source

HITS = "time_s,amplitude_db,x\n0.5,41.5,1\n"
SAMPLES = "Time (s),CH1 (V),y\n0,0.5,1\n1,0.25,1\n"
WORKBOOK = {"Data": [["counts"], [1]]}


@pytest.mark.parametrize(
    "content, settings, message",
    [
        (HITS, {"sheet": "A"}, "--sheet does nothing"),
        (WORKBOOK, {"sheet": "A"}, "has no sheet 'A'"),
        (HITS, {"decimal": "comma"}, "have a decimal point"),
        (SAMPLES, {"decimal": "comma"}, "have a decimal point"),
        (HITS, {"column": {"stage": "x"}}, "--column stage does nothing"),
        (SAMPLES, {"column": {"stress": "y"}}, "--column stress does nothing"),
        (HITS, {"unit": {"duration": "us"}}, "--unit duration does nothing"),
        (HITS, {"unit": {"specimen": "s"}}, "--unit specimen does nothing"),
        (HITS, {"column": {"counts": "x", "channel": "x"}}, "for both"),
        (HITS, {"gain_db": 40}, "--gain-db does nothing"),
        (HITS, {"sample_rate_hz": 1e6}, "--sample-rate-hz does nothing"),
        (HITS, {"volts_per_count": 1e-3}, "--volts-per-count does nothing"),
        (SAMPLES, {"pretrigger_us": 5}, "--pretrigger-us does nothing"),
    ],
)
def test_acquire(read, content, settings, message):
    with pytest.raises(AecliError, match=message):
        read(content, **settings)


def test_a_config_may_serve_other_files_too(saved):
    config = saved('[acquire]\ngain_db = 40\nsheet = "A"\nunit = {duration = "us"}\n', "a.toml")
    source = read_text_source([saved(HITS)], load_settings(AcquireSettings, "acquire", config))
    assert [hits.table["amplitude_db"].tolist() for hits in source.batches] == [[41.5]]


@pytest.mark.parametrize(
    "settings, idle_with, used_with",
    [
        ({"column": {"load": "2"}}, "manifest", "manifest curve"),
        ({"unit": {"start": "min"}}, "manifest curve", "stages"),
        ({"header_line": 2}, "manifest tdms", "curve"),
        ({"skip_lines": 2}, "stages", "curve"),
    ],
)
def test_one_of_the_tables_of_label_must_use_a_setting(saved, settings, idle_with, used_with):
    def check(kinds):
        manifest, stages = (
            saved("a") if name in kinds else None for name in ("manifest", "stages")
        )
        curves = [saved("a", f"load.{name}") for name in ("curve", "tdms") if name in kinds]
        check_label_settings(TableSettings(**settings), manifest, stages, curves)

    check(used_with)
    with pytest.raises(AecliError, match="does nothing"):
        check(idle_with)
