"""What the kernel offers a front end: answers over a comm, and Tab."""

import pytest


def ask(kernel, **question):
    content = {"comm_id": "a", "target_name": "haloscope", "data": question}
    message = kernel.client.session.msg("comm_open", content)
    kernel.client.shell_channel.send(message)
    closed = kernel.follow(message["msg_id"], lambda it: it["msg_type"] == "comm_close", 60)
    return closed[-1]["content"]["data"]


def offers(kernel, code):
    reply = kernel.client.complete(code, reply=True, timeout=60)["content"]
    return [code[: reply["cursor_start"]] + match for match in reply["matches"]]


@pytest.fixture
def plate(kernel):
    kernel.build("browser/plate.c")
    line = kernel.line("plate.c", "exchanged")
    kernel.run(f"%debug -n 2 ./plate 400\n%break plate.c:{line}\n%continue")
    return kernel


def scene_of(cell):
    return cell.html.split('data-scene="')[1].split('"')[0]


def test_a_scene_is_live_only_where_its_picture_was_taken(plate):
    def cell(scene):
        return ask(plate, ask="scene", scene=scene, wanted="cell", cell=[3, 201, 0])["answer"]

    first = scene_of(plate.run("%view u"))
    assert (cell(first)["element"], cell(first)["value"]) == ("u[2][3]", "2010003")
    assert plate.run("%print u[2][3] + 1 --ranks 1").report["values"] == {"1": "2010004"}
    assert cell(first)["live"]
    plate.run("%print u[2][3] = 7")
    # The picture had two cells to a bin, so this one's old value is not known.
    assert (cell(first)["live"], cell(first)["value"]) == (False, None)
    second = scene_of(plate.run("%view u"))
    assert cell(second)["value"] == "7"
    plate.run("%back")
    assert not cell(second)["live"]


def test_a_bad_question_gets_an_error_and_the_kernel_lives(plate):
    scene = {"ask": "scene", "scene": scene_of(plate.run("%view u"))}
    far = {"start": [-(2**63), 0, 0], "end": [2**63 - 1, 400, 1]}
    for question, words in [
        ({"ask": "nonsense"}, "unknown variant"),
        (scene | {"scene": "other", "wanted": "outline"}, "run the cell again"),
        (scene | {"wanted": "outline", "block": 2}, "no such block"),
        (scene | {"wanted": "outline", "frame": 1}, "no such frame"),
        ({"ask": "class", "folders": "nobody*"}, "no folder"),
    ]:
        assert words in ask(plate, **question)["error"]
    tile = ask(plate, **scene, wanted="tile", region=far, most=[0, 100, -1])["answer"]
    assert tile["bin"] == [400, 4, 1]


def test_tab_offers_globals_members_places_and_options_values(plate):
    for code, offered in [
        ("%print 2*ste", ["%print 2*step", "%print 2*steps"]),
        ("%print 1+mesh.", ["%print 1+mesh.cells", "%print 1+mesh.rows"]),
        ("%break exch", ["%break exchange"]),
        ("%break pl", ["%break plate.c:"]),
        ("%break plate.c:9 if mes", ["%break plate.c:9 if mesh"]),
        ("%halo u --at pl", ["%halo u --at plate.c:"]),
        ("%view --ranks 0,", ["%view --ranks 0,0", "%view --ranks 0,1"]),
        ("%grid --periodic x,y", ["%grid --periodic x,y"]),
        ("%grid --cells n,mesh.r", ["%grid --cells n,mesh.rows"]),
        ("%run --mpi=o", ["%run --mpi=openmpi"]),
        ("%build --gpu v", ["%build --gpu virtual"]),
        ("%run -n ", []),
    ]:
        assert offers(plate, code) == offered


def test_help_gets_help(kernel):
    assert "--timeout" in kernel.run("help(run)").text
    assert "%diagnose" in kernel.run("Help").text
