"""What the tests of the array magics share."""

import base64
import io
import re

from PIL import Image


def stop_at(kernel, source, marker, ranks=1, arguments=""):
    """Launches the program built from `source`, and stops it at the first pass of a line."""
    line = launch(kernel, source, marker, ranks, arguments)
    assert kernel.run(f"%break {line}\n%continue").report["state"] == "stopped"
    kernel.run("%delete")
    return line


def launch(kernel, source, marker, ranks=1, arguments=""):
    """Launches the program built from `source`. Returns the marked line as FILE:LINE."""
    program = source.split(".")[0]
    if not (kernel.folder / program).exists():
        kernel.build(f"arrays/{source}")
    kernel.run(f"%debug -n {ranks} ./{program} {arguments}")
    return f"{source}:{kernel.line(source, marker)}"


def pictures(cell):
    encoded = re.findall(r'data:image/png;base64,([^"]+)', cell.html)
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in encoded]


def pixels_of(picture, colour):
    counts = {shade: count for count, shade in picture.getcolors(1 << 24)}
    return counts.get(colour, 0)
