import subprocess
import sys

HEADER = "from zipline_statarb.arrays import kernel\n"


def test_compiled_code_is_reused_until_a_kernel_that_it_calls_changes(tmp_path):
    def write(name, imports, result):
        body = f"{HEADER}{imports}\n@kernel\ndef {name}(x):\n    return {result}\n"
        (tmp_path / f"{name}.py").write_text(body)

    def value_and_cache_hits():
        code = "from top import top; print(top(1), sum(top.stats.cache_hits.values()))"
        return subprocess.check_output(
            [sys.executable, "-Bc", code], cwd=tmp_path, text=True
        ).split()

    write("bottom", "", "x + 1")
    write("middle", "from bottom import bottom", "bottom(x)")
    write("top", "from middle import middle", "middle(x)")
    assert value_and_cache_hits() == ["2", "0"]
    assert value_and_cache_hits() == ["2", "1"]
    write("bottom", "", "x + 2")
    assert value_and_cache_hits() == ["3", "0"]
