import subprocess
import sys

KERNEL = "from aecli.compiled import kernel\n{}\n@kernel()\ndef {}():\n    return {}\n"


def test_a_cached_kernel_follows_a_change_in_a_file_that_it_calls(tmp_path):
    def result():
        code = "from outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"
        command = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    (tmp_path / "outer.py").write_text(
        KERNEL.format("from middle import middle", "outer", "middle()")
    )
    (tmp_path / "middle.py").write_text(
        KERNEL.format("from inner import inner", "middle", "inner()")
    )
    (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", 1))
    assert [result(), result()] == [["1", "0"], ["1", "1"]]
    (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", 2))
    assert result() == ["2", "0"]
