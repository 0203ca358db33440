"""Comments in test programs that mark where a finding belongs."""

from harness import Json, Kernel


def assert_lines(kernel: Kernel, finding: Json, file: str, case: str) -> None:
    """The finding is at the case's `here` mark, and also shows its `other` mark if it has one."""
    assert (finding["file"], finding["line"]) == (file, kernel.line(file, f"@{case}:here"))
    if f"@{case}:other" in kernel.read(file):
        assert kernel.line(file, f"@{case}:other") in [it["line"] for it in finding["related"]]
