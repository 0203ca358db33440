"""Runs inside a Python rank: tells where it is, stops it at lines, and answers the debugger.

The freezer loads it before the script. It speaks to the freezer by audit events, and to the
debugger through one file. At load it imports only what Python has already, since a file beside
the script may have the name of any other module.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType
    from typing import Any, Callable, NoReturn

    Place = tuple[FrameType, int]
    Json = dict[str, Any]

MAILBOX = os.path.join(os.environ["HALOSCOPE_RANK_DIR"], f"python-{os.getpid()}")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
MOST_FRAMES = 128
MOST_PARTS = 100
LONGEST_VALUE = 2000

own_files: dict[str, str | None] = {}
# The frames of an exception that has ended the script.
remains: list[Place] = []
borrowed: dict[str, object] = {}
is_serving = False
# An array that an expression has made must live while it is read.
kept: dict[str, object] = {}


def own_file(code: CodeType) -> str | None:
    name = code.co_filename
    if name not in own_files:
        is_other = name.startswith(("<", STANDARD_LIBRARY)) or "-packages/" in name
        own_files[name] = None if is_other or not os.path.exists(name) else os.path.abspath(name)
    return own_files[name]


def frames() -> list[Place]:
    """Innermost first."""
    if remains:
        return remains
    found: list[Place] = []
    frame: FrameType | None = sys._getframe()
    while frame and len(found) < MOST_FRAMES:
        if frame.f_globals is not globals():
            found.append((frame, frame.f_lineno))
        frame = frame.f_back
    return found


def line() -> str:
    """The user's innermost line, for the tracer."""
    frame: FrameType | None = sys._getframe()
    while frame and not own_file(frame.f_code):
        frame = frame.f_back
    return f"{frame.f_lineno} {own_file(frame.f_code)}" if frame else ""


def standard(name: str) -> Any:
    """A module of Python's own, which leaves no trace in what the script imports."""
    if name not in borrowed:
        path, modules = sys.path[:], dict(sys.modules)
        sys.path[:] = [it for it in path if (it + os.sep).startswith(STANDARD_LIBRARY)]
        sys.modules.pop(name, None)
        try:
            borrowed[name] = __import__(name)
        finally:
            sys.path[:] = path
            for added in set(sys.modules) - set(modules):
                del sys.modules[added]
            sys.modules.update(modules)
    return borrowed[name]


def post(news: object) -> None:
    with open(MAILBOX, "w") as file:
        standard("json").dump(news, file)


# Endings.


def leave(places: list[Place], event: str, how: str, code: int) -> None:
    remains[:] = places[:MOST_FRAMES]
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()
    sys.audit(event, f"{code} {how}")


def watch_endings() -> None:
    show, plain_exit = sys.excepthook, sys.exit
    # The last call of `sys.exit`: its status, its frames, and how far the outermost had got.
    last_exit: tuple[Any, list[Place], int] | None = None

    def uncaught(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        show(kind, error, trace)
        places: list[Place] = []
        while trace:
            places.insert(0, (trace.tb_frame, trace.tb_lineno))
            trace = trace.tb_next
        if issubclass(kind, Exception):
            leave(places, "haloscope.raised", f"{kind.__name__}: {error}".rstrip(": "), 1)

    def exit(status: Any = None) -> NoReturn:
        nonlocal last_exit
        places = frames()
        last_exit = (status, places, places[-1][0].f_lasti) if status and places else None
        plain_exit(status)

    def ending() -> None:
        # If it was caught, the outermost frame has gone on.
        if last_exit and last_exit[1][-1][0].f_lasti == last_exit[2]:
            status, places, _ = last_exit
            leave(places, "haloscope.leaving", "sys.exit", status if type(status) is int else 1)

    sys.excepthook, sys.exit = uncaught, exit
    atexit.register(ending)


# Stopping.

breakpoints: dict[int, Json] = {}
# How a step ends, and the frames that were on the stack when it began.
step: tuple[str, list[FrameType]] | None = None


def has_arrived(frame: FrameType, is_new_line: bool) -> bool:
    if step is None:
        return False
    kind, stack = step
    if kind == "start":
        return True
    if stack and frame is stack[0]:
        return is_new_line and kind != "finish"
    return kind == "step" or any(frame is caller for caller in stack)


def is_hit(spot: Json, frame: FrameType, before: int | None) -> bool:
    name = frame.f_code.co_name
    if spot["file"] != own_file(frame.f_code) or spot["function"] != name:
        return False
    if spot["at_entry"]:
        return before is None
    # Python comes to a statement's first line again after each of its other lines.
    return bool(frame.f_lineno == spot["line"]) and before not in range(*spot["within"])


def at_line(frame: FrameType, before: int | None) -> None:
    global step
    hits = []
    for number, spot in breakpoints.items():
        if is_hit(spot, frame, before):
            try:
                if spot["condition"] is None or value_in(frame, spot["condition"]):
                    values = [reading(frame, text) for text in spot["traced"]]
                    hits.append({"id": number, "values": values})
            except Exception as error:
                hits.append({"id": number, "complaint": cause(error)})
    is_there = has_arrived(frame, before != frame.f_lineno)
    if is_there:
        step = None
    if hits or is_there:
        post({"hits": hits, "has_arrived": is_there})
        sys.audit("haloscope.stop", "")


def follower(before: int | None) -> Callable[..., Any]:
    def follow(frame: FrameType, event: str, _: object) -> Callable[..., Any]:
        nonlocal before
        if event == "line" and not is_serving:
            at_line(frame, before)
            before = frame.f_lineno
        return follow

    return follow


def at_call(frame: FrameType, *_: object) -> Callable[..., Any] | None:
    file = own_file(frame.f_code)
    is_wanted = file and (step or any(spot["file"] == file for spot in breakpoints.values()))
    return follower(None) if is_wanted else None


def arm() -> None:
    is_needed = bool(step or breakpoints)
    sys.settrace(at_call if is_needed else None)
    if "threading" in sys.modules:
        sys.modules["threading"].settrace(at_call if is_needed else None)
    for frame, number in frames():
        if own_file(frame.f_code) and not frame.f_trace:
            frame.f_trace = follower(number)


def hold() -> None:
    """Waits for the debugger just before the script's first line."""

    def at_first_call(frame: FrameType, *_: object) -> Callable[..., Any] | None:
        if not own_file(frame.f_code):
            return None
        sys.settrace(None)
        frame.f_trace = follower(None)
        sys.audit("haloscope.hold", "")
        return frame.f_trace

    sys.settrace(at_first_call)


def sources() -> list[str]:
    loaded = [vars(it).get("__file__") for it in list(sys.modules.values()) if type(it) is type(os)]
    folder = sys.path[0] or "."
    beside = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    files = [it for it in loaded + beside if it and it.endswith(".py") and "-packages/" not in it]
    return [os.path.abspath(it) for it in files if not it.startswith(STANDARD_LIBRARY)]


def statements(file: str) -> Iterator[Json]:
    ast = standard("ast")

    def within(node: Any, function: str) -> Iterator[Json]:
        is_first = isinstance(node, ast.FunctionDef)
        for child in ast.iter_child_nodes(node):
            is_text = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
            if isinstance(child, ast.stmt) and not is_text and not isinstance(child, ast.Global):
                body, first = getattr(child, "body", None), child.lineno
                lines = (
                    [first + 1, body[0].lineno] if body else [first, (child.end_lineno or 0) + 1]
                )
                yield dict(
                    file=file, function=function, line=first, within=lines, is_first=is_first
                )
                is_first = False
            is_scope = isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef))
            yield from within(child, child.name if is_scope else function)

    with open(file, "rb") as source:
        return within(ast.parse(source.read(), file), "<module>")


def find_spot(site: Json) -> Json | None:
    if "Function" in site:
        name = site["Function"].rsplit(".", 1)[-1]
        for file in sources():
            with open(file, "rb") as source:
                is_likely = f"def {name}".encode() in source.read()
            for spot in statements(file) if is_likely else []:
                if spot["function"] == name and spot["is_first"]:
                    return {**spot, "at_entry": True}
        return None
    name, number = site["Line"]["file"], site["Line"]["line"]
    known = [it for it in sources() if it.endswith(os.sep + name)]
    if not known and not os.path.isfile(name):
        raise LookupError(f"there is no file {name} among the script's")
    file = os.path.abspath(name) if os.path.isfile(name) else known[0]
    spots = [it for it in statements(file) if max(it["line"] + 1, it["within"][1]) > number]
    if not spots:
        raise LookupError(f"{name} has no code from line {number} on")
    return {**min(spots, key=lambda spot: spot["line"]), "at_entry": False}


# Values.


def cause(error: BaseException) -> str:
    return str(error) if type(error) is LookupError else f"{type(error).__name__}: {error}"


def value_in(frame: FrameType, expression: str) -> Any:
    return eval(expression.strip(), {**frame.f_globals, **frame.f_locals})


def interface(value: object) -> Json | None:
    if isinstance(value, type):
        return None
    found = getattr(value, "__array_interface__", None)
    return found or getattr(value, "__cuda_array_interface__", None)


def is_array(value: object) -> bool:
    return bool((interface(value) or {}).get("shape"))


def written(value: Any) -> str:
    if interface(value) and not is_array(value):
        return str(value)
    if is_array(value) and hasattr(value, "ravel"):
        first = ", ".join(map(str, value.flat[:6]))
        return f"[{first}{', …' if value.size > 6 else ''}]"
    text = " ".join(repr(value).split("\n"))
    return text if len(text) < LONGEST_VALUE else text[:LONGEST_VALUE] + "…"


def reading(frame: FrameType, expression: str) -> Json:
    try:
        return {"Value": written(value_in(frame, expression))}
    except Exception as error:
        return {"Unreadable": cause(error)}


def parts_of(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"[{key!r}]" for key in value if isinstance(key, (int, str))][:MOST_PARTS]
    if isinstance(value, (list, tuple)) or is_array(value):
        return [f"[{index}]" for index in range(min(len(value), MOST_PARTS))]
    members = getattr(value, "__dict__", {})
    return [f".{name}" for name in members if not name.startswith("__")][:MOST_PARTS]


def variable(name: str, expression: str, value: Any) -> Json:
    kind = type(value).__name__
    if is_array(value):
        kind = f"{value.dtype} [{', '.join(map(str, value.shape))}]"
    return dict(
        name=name,
        expression=expression,
        type_name=kind,
        reading={"Value": written(value)},
        has_parts=bool(parts_of(value)),
    )


def array(expression: str, value: Any) -> Json:
    found = interface(value)
    if not (found and found["shape"]):
        if not hasattr(value, "__float__"):
            raise LookupError(f"it is a `{type(value).__name__}`, not a NumPy array or a number")
        is_whole = hasattr(value, "__index__")
        return {"value": repr(float(value)), "typestr": "<i8" if is_whole else "<f8"}
    kept[expression] = value
    return {
        "address": found["data"][0],
        "typestr": found["typestr"],
        "shape": found["shape"],
        "strides": found.get("strides"),
    }


def answer(request: Json) -> object:
    global step
    ask, stack = request["ask"], frames()
    if ask == "stack":
        return [
            dict(
                function=frame.f_code.co_name,
                location=dict(file=own_file(frame.f_code) or frame.f_code.co_filename, line=number),
                origin="User" if own_file(frame.f_code) else "Library",
            )
            for frame, number in stack
        ]
    if ask == "step":
        own = [frame for frame, _ in stack[request["level"] :] if own_file(frame.f_code)]
        step = (request["kind"], own)
        arm()
        return None
    if ask == "plant":
        spot = find_spot(request["site"])
        if spot:
            for text in filter(None, [request["condition"], *request["traced"]]):
                compile(text.strip(), "<expression>", "eval")
            breakpoints[request["id"]] = {**request, **spot}
            arm()
        return spot and dict(function=spot["function"], location=spot)
    if ask == "remove":
        breakpoints.pop(request["id"], None)
        arm()
        return None
    frame = stack[request["level"]][0]
    if ask == "names":
        is_data = lambda it: not callable(it) and type(it) is not type(os)  # noqa: E731
        return [name for name, it in frame.f_locals.items() if is_data(it) and name[:2] != "__"]
    text = request["expression"]
    value = value_in(frame, text)
    if ask == "parts":
        paths = [(part.lstrip("."), f"({text}){part}") for part in parts_of(value)]
        return [variable(name, path, value_in(frame, path)) for name, path in paths]
    return array(text, value) if ask == "array" else variable(text, text, value)


def serve() -> str:
    global is_serving
    is_serving = True
    try:
        with open(MAILBOX) as file:
            post({"Ok": answer(standard("json").load(file))})
    except BaseException as error:
        post({"Err": cause(error)})
    is_serving = False
    return ""


open(MAILBOX, "w").close()
watch_endings()
if os.environ.get("HALOSCOPE_HOLD") == "held-at-entry":
    hold()
