def test_a_core_without_conditional_execution_is_skipped(cli, programs, tmp_path):
    programs("arm-none-eabi-gcc")
    (tmp_path / "a.c").write_text("int f(int x, int y) { return x > y ? x + 1 : y; }\n")
    words = ("check", "a.c", "-j1", "--gcc", "arm-none-eabi-gcc", "--", "-mcpu=cortex-m0")
    done = cli(*words)
    assert done.returncode in (2, 125)
    assert "no conditional execution" in done.stdout + done.stderr
